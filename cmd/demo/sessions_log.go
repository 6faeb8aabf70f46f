package main

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/trackstate/trackstate/dstream"
)

// request is a client with the Unix second of one of its requests.
type request = dstream.Pair[string, int64]

var (
	errNoClient = errors.New("the line does not start with a client; want the common or combined log format")
	errNoTime   = errors.New("no time follows the client; want one like [17/May/2015:10:05:03 +0000]")
)

// parseRequest reads the client and the time of a line in the common or the
// combined log format. It never looks at what follows the time.
func parseRequest(line string) (request, error) {
	r, err := parsePlainRequest(line)
	if err != nil && strings.ContainsAny(line, "\x1b\u00a0") {
		return parsePlainRequest(strings.ReplaceAll(colourCode.ReplaceAllString(line, ""), "\u00a0", " "))
	}
	return r, err
}

// colourCode matches what grep --color and the like put into a line.
var colourCode = regexp.MustCompile("\x1b\\[[0-9;]*[mK]")

func parsePlainRequest(line string) (request, error) {
	// A log that was truncated while open has a run of NULs before its next line.
	for line != "" && (line[0] == 0 || line[0] == ' ' || line[0] == '\t') {
		line = line[1:]
	}
	end := 0
	for end < len(line) && line[end] > ' ' && !strings.HasPrefix(line[end:], "\u00a0") {
		end++
	}
	client, rest := strings.TrimSuffix(line[:end], ","), line[end:]
	if client == "" || client == "-" || client[0] == '"' || !utf8.ValidString(client) || rest != "" && rest[0] != ' ' && rest[0] != '\t' {
		return request{}, errNoClient
	}
	// A user name may hold brackets and spaces, so the first [ need not be the time's.
	for {
		open := strings.IndexByte(rest, '[')
		if open < 0 {
			return request{}, errNoTime
		}
		rest = rest[open+1:]
		if at, ok := parseLogTime(rest); ok {
			return request{Key: client, Value: at}, nil
		}
		field, after, closed := strings.Cut(rest, "]")
		if at, err := time.Parse(time.RFC3339, field); err == nil {
			return request{Key: client, Value: at.Unix()}, nil
		}
		if !closed || strings.HasPrefix(after, ` "`) && !strings.Contains(field, "[") {
			return request{}, fmt.Errorf("the time is %.40q; want one like [17/May/2015:10:05:03 +0000]", field)
		}
	}
}

// parseLogTime reads the start of s as 02/Jan/2006:15:04:05 -0700, several times
// faster than time.Parse would.
func parseLogTime(s string) (unix int64, ok bool) {
	if len(s) < 26 || s[2] != '/' || s[6] != '/' || s[11] != ':' || s[14] != ':' || s[17] != ':' || s[20] != ' ' {
		return 0, false
	}
	ok = s[21] == '+' || s[21] == '-'
	two := func(at, most int) int {
		tens, ones := s[at]-'0', s[at+1]-'0'
		n := int(tens)*10 + int(ones)
		ok = ok && tens <= 9 && ones <= 9 && n <= most
		return n
	}
	day, month, year := two(0, 31), monthOf(s[3:6]), two(7, 99)*100+two(9, 99)
	clock, offset := two(12, 23)*3600+two(15, 59)*60+two(18, 60), two(22, 23)*3600+two(24, 59)*60
	if s[21] == '-' {
		offset = -offset
	}
	date := time.Date(year, month, day, 0, 0, 0, 0, time.UTC)
	return date.Unix() + int64(clock-offset), ok && month != 0 && day > 0 && (day <= 28 || date.Day() == day)
}

// monthOf returns the month with a three-letter name in any case, or 0.
func monthOf(name string) time.Month {
	const names, lower = "janfebmaraprmayjunjulaugsepoctnovdec", 0x20
	for i := 0; i < len(names); i += 3 {
		if names[i] == name[0]|lower && names[i+1] == name[1]|lower && names[i+2] == name[2]|lower {
			return time.Month(i/3 + 1)
		}
	}
	return 0
}
