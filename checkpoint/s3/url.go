package s3

import (
	"errors"
	"fmt"
	"net/url"
	"path"
	"regexp"
	"strconv"
	"strings"
)

// location is a parsed s3:// URL.
type location struct {
	bucket    string
	prefix    string // empty, or ends in a slash
	region    string
	endpoint  string
	pathStyle *bool
}

func (l location) String() string { return strings.TrimSuffix("s3://"+l.bucket+"/"+l.prefix, "/") }

var bucketName = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._-]*$`)

const noCredentials = "credentials do not belong in a URL; set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY"

// parseURL takes the prefix as it is written, like the AWS command line does. Its
// errors never repeat the text, which may have a secret in it.
func parseURL(text string) (l location, err error) {
	rest, ok := strings.CutPrefix(text, "s3://")
	rest, query, _ := strings.Cut(rest, "?")
	bucket, prefix, _ := strings.Cut(rest, "/")
	switch {
	case ok && strings.Contains(rest, "@") && strings.ContainsAny(bucket, ":@"):
		return l, errors.New(noCredentials)
	case !ok || !bucketName.MatchString(bucket):
		return l, errors.New("the URL must look like s3://BUCKET/PREFIX; give a service's address as ?endpoint=http://HOST:PORT")
	}
	l.bucket = bucket
	if prefix = path.Clean("/" + prefix)[1:]; prefix != "" {
		l.prefix = prefix + "/"
	}
	values, err := url.ParseQuery(query)
	if err != nil {
		return l, errors.New("the URL's query is malformed; expected ?NAME=VALUE&NAME=VALUE")
	}
	for name := range values {
		if err := l.set(name, values.Get(name)); err != nil {
			return l, err
		}
	}
	return l, nil
}

func (l *location) set(name, value string) error {
	switch name {
	case "region":
		l.region = value
	case "endpoint":
		l.endpoint = value
		return checkEndpoint(value)
	case "path-style":
		on, err := strconv.ParseBool(value)
		if err != nil {
			return errors.New("path-style must be true or false")
		}
		l.pathStyle = &on
	default:
		return fmt.Errorf("unknown URL parameter %q; there are region, endpoint and path-style", name)
	}
	return nil
}

func checkEndpoint(endpoint string) error {
	u, err := url.Parse(endpoint)
	switch {
	case strings.Contains(endpoint, "@"):
		return errors.New(noCredentials)
	case err != nil || u.Host == "" || u.RawQuery != "" || u.Scheme != "http" && u.Scheme != "https":
		return errors.New("the endpoint must look like https://HOST or http://HOST:PORT")
	}
	return nil
}
