package main

import (
	"io"
	"os"
	"strings"

	"github.com/spf13/pflag"
	"github.com/trackstate/trackstate/dstream"
)

// input has the flags that say where records come from, and what becomes of
// those that cannot be read.
type input struct {
	location    string
	follow      bool
	onBadRecord string
	deadLetter  string
	text        textFlags

	fileOptions []dstream.FileOption // what the flags mean for a source of text; set by check
}

func (in *input) register(fs *pflag.FlagSet) {
	fs.StringVar(&in.location, "input", "", "read `X`: a file, directory or glob, - for standard input, tcp://HOST:PORT, "+
		"kafka://BROKER/TOPIC or nats://HOST:PORT/SUBJECT (default: standard input, if piped)")
	fs.BoolVar(&in.follow, "follow", false, "keep waiting for more input instead of ending at its present end")
	fs.StringVar(&in.onBadRecord, "on-bad-record", "fail", "the `POLICY` for a record that cannot be read: fail or skip")
	fs.StringVar(&in.deadLetter, "dead-letter", "", "append bad records to `FILE` as JSON Lines, and skip them")
	in.text.register(fs)
}

// check settles where the input is, and returns the options that it implies.
func (in *input) check(j *job) (_ []dstream.Option, err error) {
	if in.fileOptions, err = in.text.options(); err != nil {
		return nil, err
	}
	if in.follow {
		in.fileOptions = append(in.fileOptions, dstream.Follow())
	}
	if in.location == "" {
		if j.flags.Changed("input") || isInteractive(j.stdin) {
			return nil, usagef("no input; give --input FILE, or pipe something in")
		}
		in.location = "-"
	}
	switch {
	case in.onBadRecord != "fail" && in.onBadRecord != "skip":
		return nil, usagef("--on-bad-record is %q; want fail or skip", in.onBadRecord)
	case in.deadLetter != "" && in.onBadRecord == "fail" && j.flags.Changed("on-bad-record"):
		return nil, usagef("--dead-letter skips bad records, so it cannot go with --on-bad-record fail")
	case in.deadLetter != "":
		return []dstream.Option{dstream.WithDeadLetter(dstream.JSONLinesFile[dstream.BadRecord](in.deadLetter))}, nil
	case in.onBadRecord == "skip":
		return []dstream.Option{dstream.WithSkipBadRecords()}, nil
	}
	return nil, nil
}

// isInteractive reports whether r is a terminal or the null device.
func isInteractive(r io.Reader) bool {
	f, ok := r.(*os.File)
	if !ok {
		return r == nil
	}
	info, err := f.Stat()
	return err != nil || info.Mode()&os.ModeCharDevice != 0
}

// scheme returns the scheme of a URL, or "" for a path or standard input.
func scheme(location string) string {
	if before, _, ok := strings.Cut(location, "://"); ok {
		return before
	}
	return ""
}

// isBounded reports whether batches will run back to back.
func (in *input) isBounded() bool { return !in.follow && scheme(in.location) != "tcp" }

// lines returns the input as lines of text, or as a broker's messages.
func (in *input) lines(j *job, ssc *dstream.Context) (*dstream.DStream[string], error) {
	switch s := scheme(in.location); {
	case in.location == "-":
		return dstream.ReaderStream(ssc, j.stdin, in.fileOptions...), nil
	case s == "":
		return dstream.TextFileStream(ssc, in.location, in.fileOptions...), nil
	case s == "tcp":
		return dstream.SocketTextStream(ssc, strings.TrimPrefix(in.location, "tcp://"), in.fileOptions...), nil
	case s == "kafka" || s == "nats":
		return brokerMessages(ssc, in.location, in.follow)
	default:
		return nil, usagef("--input: unknown scheme %q; want tcp, kafka or nats", s)
	}
}
