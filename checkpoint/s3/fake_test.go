package s3

import (
	"bytes"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"
)

const fakePageSize = 3

// fakeS3 is as much of one bucket as the store uses, with short pages.
type fakeS3 struct {
	mu      sync.Mutex
	objects map[string]fakeObject
	uploads map[string]*fakeUpload
}

type fakeObject struct {
	data  []byte
	token string
}

type fakeUpload struct {
	token string
	parts map[int][]byte
}

func newFake() *fakeS3 {
	return &fakeS3{objects: map[string]fakeObject{}, uploads: map[string]*fakeUpload{}}
}

func startFake(t *testing.T) (endpoint string) {
	server := httptest.NewServer(newFake())
	t.Cleanup(server.Close)
	return server.URL
}

func refuse(w http.ResponseWriter, status int, code string) {
	w.WriteHeader(status)
	fmt.Fprintf(w, "<Error><Code>%s</Code></Error>", code)
}

func (f *fakeS3) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, err := io.ReadAll(r.Body)
	if err != nil {
		return
	}
	bucket, key, _ := strings.Cut(r.URL.Path[1:], "/")
	token := r.Header.Get("X-Amz-Meta-" + tokenKey)
	f.mu.Lock()
	object, exists := f.objects[key]
	switch query := r.URL.Query(); {
	case bucket != testBucket:
		refuse(w, http.StatusNotFound, "NoSuchBucket")
	case key == "":
		f.list(w, query.Get("prefix"), query.Get("continuation-token"))
	case query.Has("uploads"):
		f.uploads[token] = &fakeUpload{token: token, parts: map[int][]byte{}}
		fmt.Fprintf(w, "<InitiateMultipartUploadResult><UploadId>%s</UploadId></InitiateMultipartUploadResult>", token)
	case query.Has("uploadId"):
		f.continueUpload(w, r, key, body)
	case r.Method == http.MethodPut:
		f.put(w, r, key, fakeObject{body, token})
	case r.Method == http.MethodDelete:
		delete(f.objects, key)
	case !exists:
		refuse(w, http.StatusNotFound, "NoSuchKey")
	default:
		w.Header().Set("X-Amz-Meta-"+tokenKey, object.token)
		defer http.ServeContent(w, r, "", time.Time{}, bytes.NewReader(object.data))
	}
	f.mu.Unlock()
}

func (f *fakeS3) put(w http.ResponseWriter, r *http.Request, key string, object fakeObject) bool {
	if _, exists := f.objects[key]; exists && r.Header.Get("If-None-Match") == "*" {
		refuse(w, http.StatusPreconditionFailed, "PreconditionFailed")
		return false
	}
	f.objects[key] = object
	return true
}

func (f *fakeS3) continueUpload(w http.ResponseWriter, r *http.Request, key string, body []byte) {
	id := r.URL.Query().Get("uploadId")
	switch upload := f.uploads[id]; {
	case upload == nil:
		refuse(w, http.StatusNotFound, "NoSuchUpload")
	case r.Method == http.MethodPut:
		number, _ := strconv.Atoi(r.URL.Query().Get("partNumber"))
		upload.parts[number] = body
	case r.Method == http.MethodDelete:
		delete(f.uploads, id)
	default:
		object := fakeObject{token: upload.token}
		for number := range len(upload.parts) {
			object.data = append(object.data, upload.parts[number+1]...)
		}
		if f.put(w, r, key, object) {
			delete(f.uploads, id)
			fmt.Fprint(w, "<CompleteMultipartUploadResult></CompleteMultipartUploadResult>")
		}
	}
}

func (f *fakeS3) list(w io.Writer, prefix, after string) {
	keys := slices.DeleteFunc(slices.Sorted(maps.Keys(f.objects)), func(key string) bool {
		name, ok := strings.CutPrefix(key, prefix)
		return !ok || key <= after || strings.Contains(name, "/")
	})
	fmt.Fprint(w, "<ListBucketResult>")
	if len(keys) > fakePageSize {
		keys = keys[:fakePageSize]
		fmt.Fprintf(w, "<IsTruncated>true</IsTruncated><NextContinuationToken>%s</NextContinuationToken>", keys[fakePageSize-1])
	}
	for _, key := range keys {
		fmt.Fprintf(w, "<Contents><Key>%s</Key><Size>%d</Size></Contents>", key, len(f.objects[key].data))
	}
	fmt.Fprint(w, "</ListBucketResult>")
}
