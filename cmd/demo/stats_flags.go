package main

import (
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/spf13/pflag"
	"github.com/trackstate/trackstate/dstream"
	"golang.org/x/text/encoding/htmlindex"
)

// textFlags has the flags that say how bytes become lines.
type textFlags struct {
	encoding  string
	maxRecord string
	holdLast  bool
}

func (t *textFlags) register(fs *pflag.FlagSet) {
	fs.StringVar(&t.encoding, "encoding", "", "`NAME` of the input's encoding, such as windows-1251 or shift_jis "+
		"(default: UTF-8, UTF-16 or Windows-1252, by content)")
	fs.StringVar(&t.maxRecord, "max-record-size", "16MiB", "a record longer than `SIZE` is a bad record")
	fs.BoolVar(&t.holdLast, "hold-last-line", false, "leave a last line that has no line end for the next run")
}

func (t *textFlags) options() ([]dstream.FileOption, error) {
	digits := strings.TrimRight(t.maxRecord, "KMGiB")
	unit, known := map[string]int64{"": 1, "B": 1, "KiB": 1 << 10, "MiB": 1 << 20, "GiB": 1 << 30}[t.maxRecord[len(digits):]]
	n, err := strconv.ParseInt(digits, 10, 32)
	if err != nil || !known || n < 1 || n*unit > 1<<30 {
		return nil, usagef("--max-record-size is %q; want a size up to 1GiB, such as 4096, 512KiB or 64MiB", t.maxRecord)
	}
	options := []dstream.FileOption{dstream.MaxRecordSize(int(n * unit))}
	if t.holdLast {
		options = append(options, dstream.HoldLastLine())
	}
	if t.encoding != "" {
		enc, err := htmlindex.Get(t.encoding)
		if err != nil {
			return nil, usagef("--encoding is %q; want a name that web browsers know, such as windows-1251, gbk or shift_jis", t.encoding)
		}
		options = append(options, dstream.Encoding(enc))
	}
	return options, nil
}

// tableFlags has the flags that settle what a table's content leaves open.
type tableFlags struct {
	delimiter, decimal               string
	header                           []string
	noQuotes, ragged, totals, sparse bool
}

func (t *tableFlags) register(fs *pflag.FlagSet) {
	fs.StringVar(&t.delimiter, "delimiter", "", "`CHAR` between fields, or tab (default: by content)")
	fs.StringVar(&t.decimal, "decimal", "", "the decimal `MARK`, point or comma (default: by content)")
	fs.StringSliceVar(&t.header, "header", nil, "the column `NAMES`, with commas between them, of input that has no header row")
	fs.BoolVar(&t.noQuotes, "no-quotes", false, "take double quotes as ordinary characters")
	fs.BoolVar(&t.ragged, "ragged-rows", false, "take the fields that a short row lacks as missing")
	fs.BoolVar(&t.totals, "keep-totals", false, "take a row labelled Total as data")
	fs.BoolVar(&t.sparse, "sparse", false, "accept a JSON field that none of the first records has")
}

func (t *tableFlags) options() ([]dstream.FileOption, error) {
	var options []dstream.FileOption
	add := func(wanted bool, option dstream.FileOption) {
		if wanted {
			options = append(options, option)
		}
	}
	point, comma := t.decimal == "point" || t.decimal == ".", t.decimal == "comma" || t.decimal == ","
	if t.decimal != "" && !point && !comma {
		return nil, usagef("--decimal is %q; want point or comma", t.decimal)
	}
	delimiter, size := utf8.DecodeRuneInString(t.delimiter)
	if t.delimiter == "tab" || t.delimiter == `\t` {
		delimiter = '\t'
	} else if size != len(t.delimiter) {
		return nil, usagef("--delimiter is %q; want one character, or tab", t.delimiter)
	}
	add(t.delimiter != "", dstream.Delimiter(delimiter))
	add(point, dstream.DecimalPoint())
	add(comma, dstream.DecimalComma())
	add(t.header != nil, dstream.Header(t.header...))
	add(t.noQuotes, dstream.NoQuotes())
	add(t.ragged, dstream.RaggedRows())
	add(t.totals, dstream.KeepTotals())
	add(t.sparse, dstream.SparseColumns())
	return options, nil
}

// inTableFlagTerms rewords an error that advises one of the options above.
type inTableFlagTerms struct{ error }

func (e inTableFlagTerms) Unwrap() error { return e.error }

func (e inTableFlagTerms) Error() string {
	return strings.NewReplacer(
		"set Follow", "use --follow",
		"set MaxRecordSize", "use --max-record-size",
		"set Delimiter", "use --delimiter",
		"set DecimalPoint", "use --decimal point",
		"set DecimalComma", "use --decimal comma",
		"set Header", "use --header",
		"set NoQuotes", "use --no-quotes",
		"set RaggedRows", "use --ragged-rows",
		"set KeepTotals", "use --keep-totals",
		"set SparseColumns", "use --sparse",
	).Replace(e.error.Error())
}
