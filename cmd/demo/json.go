package main

import (
	"bytes"
	"encoding/json"
	"unicode/utf8"
)

// appendKey starts a result line: a JSON object up to the end of its "key".
func appendKey(dst []byte, key string) []byte {
	return appendString(append(dst, `{"key":`...), key)
}

// appendString appends s as a JSON string, without allocating if s is plain.
func appendString(dst []byte, s string) []byte {
	for i := range len(s) {
		if c := s[i]; c < ' ' || c == '"' || c == '\\' || c >= utf8.RuneSelf {
			buf := bytes.NewBuffer(dst)
			enc := json.NewEncoder(buf)
			enc.SetEscapeHTML(false)
			_ = enc.Encode(s) // neither a string nor a buffer can fail
			return bytes.TrimSuffix(buf.Bytes(), []byte("\n"))
		}
	}
	return append(append(append(dst, '"'), s...), '"')
}

// closeLine ends a result line.
func closeLine(dst []byte, timedOut bool) []byte {
	if timedOut {
		dst = append(dst, `,"timed_out":true`...)
	}
	return append(dst, '}')
}
