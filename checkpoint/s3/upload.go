package s3

import (
	"bytes"
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"io/fs"
	"net/http"

	"github.com/aws/aws-sdk-go-v2/aws"
	awss3 "github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"
)

const (
	// minPart is S3's least size of a part. There can be 10,000, so the size doubles
	// after each partsPerSize of them.
	minPart      = 5 << 20
	partsPerSize = 1000

	tokenKey = "trackstate-token"
)

// upload is one call of Create. The object carries a random token, because a
// request that seemed to fail may have worked: its repeat is then refused, and the
// token tells our own object from another writer's.
type upload struct {
	*store
	name   string
	key    *string
	token  map[string]string
	source io.Reader
	part   []byte
}

func (s *store) Create(ctx context.Context, name string, r io.Reader) error {
	key, err := s.key(name)
	if err != nil {
		return err
	}
	u := upload{store: s, name: name, key: key, token: map[string]string{tokenKey: rand.Text()}, source: r}
	more, err := u.readPart(minPart)
	if err != nil {
		return err
	}
	if more {
		return u.multipart(ctx)
	}
	return u.publish(ctx, func(ctx context.Context) error {
		_, err := s.client.PutObject(ctx, &awss3.PutObjectInput{
			Bucket: &s.bucket, Key: key, Metadata: u.token, IfNoneMatch: aws.String("*"), Body: bytes.NewReader(u.part),
		})
		return err
	})
}

// readPart reads up to size bytes, and reports whether more may follow. Its buffer
// grows with the data, and never beyond size.
func (u *upload) readPart(size int) (more bool, err error) {
	for u.part = u.part[:0]; len(u.part) < size; {
		if len(u.part) == cap(u.part) {
			u.part = append(make([]byte, 0, min(size, max(4*cap(u.part), 4<<10))), u.part...)
		}
		n, err := u.source.Read(u.part[len(u.part):cap(u.part)])
		u.part = u.part[:len(u.part)+n]
		if err == io.EOF {
			return false, nil
		}
		if err != nil {
			return false, err
		}
	}
	return true, nil
}

// publish sends the conditional request that makes the object appear.
func (u *upload) publish(ctx context.Context, attempt func(context.Context) error) error {
	attempts := 0
	err := u.request(ctx, "write "+u.name, func(ctx context.Context) error {
		attempts++
		return attempt(ctx)
	})
	taken := status(err) == http.StatusPreconditionFailed
	if attempts > 1 && (taken || errorCode(err) == "NoSuchUpload") {
		if ours, err := u.isOurs(ctx); ours || err != nil {
			return err
		}
	}
	if taken {
		return &fs.PathError{Op: "create", Path: u.String() + "/" + u.name, Err: fs.ErrExist}
	}
	return err
}

func (u *upload) isOurs(ctx context.Context) (ours bool, err error) {
	err = u.request(ctx, "check "+u.name, func(ctx context.Context) error {
		head, err := u.client.HeadObject(ctx, &awss3.HeadObjectInput{Bucket: &u.bucket, Key: u.key})
		if status(err) == http.StatusNotFound {
			return nil
		}
		ours = err == nil && head.Metadata[tokenKey] == u.token[tokenKey]
		return err
	})
	if err != nil {
		return false, fmt.Errorf("cannot tell whether the write worked: %w", err)
	}
	return ours, nil
}

func (u *upload) multipart(ctx context.Context) error {
	var id *string
	err := u.request(ctx, "start writing "+u.name, func(ctx context.Context) error {
		out, err := u.client.CreateMultipartUpload(ctx, &awss3.CreateMultipartUploadInput{Bucket: &u.bucket, Key: u.key, Metadata: u.token})
		if err == nil {
			id = out.UploadId
		}
		return err
	})
	if err != nil {
		return err
	}
	parts, err := u.sendParts(ctx, id)
	if err == nil {
		err = u.publish(ctx, func(ctx context.Context) error {
			_, err := u.client.CompleteMultipartUpload(ctx, &awss3.CompleteMultipartUploadInput{
				Bucket: &u.bucket, Key: u.key, UploadId: id, IfNoneMatch: aws.String("*"),
				MultipartUpload: &types.CompletedMultipartUpload{Parts: parts},
			})
			return err
		})
	}
	if err != nil {
		u.abort(ctx, id)
	}
	return err
}

func (u *upload) sendParts(ctx context.Context, id *string) (parts []types.CompletedPart, err error) {
	for more := true; len(u.part) > 0; {
		number, attempts := aws.Int32(int32(len(parts)+1)), 0
		err = u.request(ctx, "write part of "+u.name, func(ctx context.Context) error {
			attempts++
			out, err := u.client.UploadPart(ctx, &awss3.UploadPartInput{
				Bucket: &u.bucket, Key: u.key, UploadId: id, PartNumber: number, Body: bytes.NewReader(u.part),
			})
			if err == nil {
				parts = append(parts, types.CompletedPart{ETag: out.ETag, PartNumber: number})
			}
			return err
		})
		if err != nil || !more {
			break
		}
		if attempts > 1 {
			u.part = nil // the HTTP client may still be reading it for a failed attempt
		}
		if more, err = u.readPart(minPart << min(len(parts)/partsPerSize, 8)); err != nil {
			break
		}
	}
	return parts, err
}

// abort makes one attempt to free the parts, also if ctx has ended.
func (u *upload) abort(ctx context.Context, id *string) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), maxPause)
	defer cancel()
	_, err := u.client.AbortMultipartUpload(ctx, &awss3.AbortMultipartUploadInput{Bucket: &u.bucket, Key: u.key, UploadId: id})
	if err != nil && errorCode(err) != "NoSuchUpload" {
		u.logger.Warn("cannot abort an S3 upload; its parts stay until a lifecycle rule removes them",
			"store", u.String(), "object", u.name, "error", err)
	}
}
