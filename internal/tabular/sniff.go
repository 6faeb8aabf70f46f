package tabular

import (
	"cmp"
	"encoding/json"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/trackstate/trackstate/internal/textio"
)

const (
	headerRows = 200 // the header is sought among this many rows
	sampleRows = 250 // and must fit those that follow it, up to this many in all
)

// dialect is all that a split needs to know of its input's head.
type dialect struct {
	JSON      bool     `json:"json,omitempty"`
	Delimiter byte     `json:"delimiter,omitempty"`
	Names     []string `json:"names,omitempty"`
	Styles    []style  `json:"styles,omitempty"` // one for each name
	// Totals is set if rows labelled as totals stand among the others.
	Totals bool `json:"totals,omitempty"`
}

func (d dialect) layout(skip int, quoting textio.Quoting) (textio.Layout, error) {
	b, err := json.Marshal(d)
	return textio.Layout{Skip: skip, Quoting: quoting, Dialect: string(b)}, err
}

// Sniff is a [textio.Sniffer].
func (o *Options) Sniff(head string, rest textio.Rest) (textio.Layout, error) {
	if strings.TrimSpace(head) == "" {
		// Even at the end there is nothing to decide, and the file may grow.
		return textio.Layout{}, textio.ErrShortHead
	}
	if o.Delimiter != 0 || o.Header != nil {
		return o.sniffCSV(head, rest)
	}
	if documentStart.MatchString(head) {
		return textio.Layout{}, errDocument
	}
	if !looksLikeJSON(head) {
		return o.sniffCSV(head, rest)
	}
	d, err := o.sniffJSON(head, rest)
	if err != nil {
		return textio.Layout{}, err
	}
	return d.layout(0, textio.Quoting{})
}

// sampled is a row of the head.
type sampled struct {
	fields []string
	quoted bool // it starts with a quote
	end    int  // the number of its last line
}

// sample returns up to limit rows of head, and the number of stray quotes.
func (p *csvParser) sample(head string, limit int) (rows []sampled, strays int) {
	for line := 0; head != "" && len(rows) < limit; {
		record, rest, ok := p.next(head)
		head, line = rest, line+1+strings.Count(record, "\n")
		if !ok {
			strays++
		} else if fields, err := p.parse(nil, record); err == nil && !isFiller(record, fields) {
			rows = append(rows, sampled{fields, record[0] == '"', line})
		}
	}
	return rows, strays
}

// reading is one way to see the head as a table.
type reading struct {
	parser *csvParser
	rows   []sampled
	header int // in rows; -1 if the names are given
	names  []string
	fit    float64 // the share of later rows that have the header's width
}

// better prefers a header that most rows fit, then the one with more names.
func (r reading) better(than reading) bool {
	rank := func(r reading) int {
		if r.fit >= 0.5 {
			return filled(r.names)
		}
		return 0
	}
	return than.parser == nil || cmp.Or(cmp.Compare(rank(r), rank(than)), cmp.Compare(r.fit, than.fit)) > 0
}

func fits(fields, names []string) bool {
	return len(fields) >= width(names) && width(fields) <= len(names)
}

func (o *Options) newReading(p *csvParser, rows []sampled, header int, names []string) reading {
	r := reading{p, rows, header, names, 1}
	data := rows[header+1:]
	if header >= 0 && hasRowNames(rows[header], data) {
		r.names = append([]string{""}, names...)
	}
	if len(data) == 0 && header > 0 {
		r.fit = 0.5 // with nothing below it, it may be a row of data
	}
	for _, row := range data {
		if !fits(row.fields, r.names) && (!o.Ragged || len(row.fields) == 1 || len(row.fields) > len(r.names)) {
			r.fit -= 1 / float64(len(data))
		}
	}
	return r
}

// hasRowNames recognises R's write.table, whose header lacks the first column.
func hasRowNames(header sampled, data []sampled) bool {
	seen, used := map[string]bool{}, false
	for i, row := range data {
		name := row.fields[0]
		numbered := name == strconv.Itoa(i+1) && len(data) > 1
		if len(row.fields) != len(header.fields)+1 || seen[name] || !header.quoted || !row.quoted && !numbered {
			return false
		}
		seen[name], used = true, used || width(row.fields) == len(row.fields)
	}
	return used
}

// parser returns the parser under which head has the fewest stray quotes.
func (o *Options) parser(head string, delimiter byte) *csvParser {
	plain := &csvParser{delimiter: delimiter}
	if o.NoQuotes {
		return plain
	}
	p := &csvParser{delimiter: delimiter, quoting: textio.Quoting{Delimiter: delimiter}}
	if delimiter != '\t' && !strings.Contains(head, `\"`) || !strings.Contains(head, `"`) {
		return p
	}
	rows, strays := p.sample(head, math.MaxInt)
	if strays == 0 {
		return p
	}
	escaped := &csvParser{delimiter: delimiter, quoting: textio.Quoting{Delimiter: delimiter, Backslash: true}}
	if _, left := escaped.sample(head, math.MaxInt); 2*left < strays {
		return escaped
	}
	// Many programs write TSV with no quoting. Then every line is a whole row.
	lines, _ := plain.sample(head, math.MaxInt)
	uneven := func(row sampled) bool { return len(row.fields) != len(lines[0].fields) }
	if delimiter == '\t' && len(rows) > 0 && !rows[0].quoted && !slices.ContainsFunc(lines, uneven) {
		return plain
	}
	return p
}

var sepLine = regexp.MustCompile(`^"?(?i:sep)=([[:punct:]\t])"?[,;\t ]*\n`)

func (o *Options) sniffCSV(head string, rest textio.Rest) (textio.Layout, error) {
	delimiters, skip := []byte(",\t;|"), 0
	if m := sepLine.FindStringSubmatch(head); m != nil && m[1] != `"` { // Excel's hint
		delimiters, skip, head = []byte(m[1]), 1, head[len(m[0]):]
	}
	if o.Delimiter != 0 {
		delimiters = []byte{o.Delimiter}
	}
	best, guess := o.bestReading(head, delimiters)
	if best.parser == nil && len(delimiters) > 1 {
		if spaced, _ := o.bestReading(head, []byte{' '}); spaced.fit == 1 && len(spaced.rows) > spaced.header+1 {
			best = spaced
		}
	}
	// A live input may so far hold only a title, or a header whose rows would
	// tell more. It is judged once it has a table, or too much to be a title.
	chosen := best
	if best.parser == nil {
		chosen = guess
	}
	data := len(chosen.rows) - chosen.header - 1
	settled := data > 0 && chosen.fit >= 0.5 && (best.parser != nil || filled(chosen.names) > 1) || len(chosen.rows) > 20
	if rest != textio.Nothing && !settled || chosen.parser == nil && !strings.Contains(head, `"`) {
		return textio.Layout{}, textio.ErrShortHead
	}
	if chosen.parser == nil {
		return textio.Layout{}, fmt.Errorf("the header has a %w; if quotes are ordinary characters here, set NoQuotes", textio.ErrQuote)
	}
	if err := o.checkColumns(chosen); err != nil {
		return textio.Layout{}, err
	}
	if chosen.header >= 0 {
		skip += chosen.rows[chosen.header].end
	}
	return chosen.dialect(head).layout(skip, chosen.parser.quoting)
}

// bestReading returns the best reading whose header has the wanted columns, if
// there is one, and the best that the shape of the rows alone suggests.
func (o *Options) bestReading(head string, delimiters []byte) (best, guess reading) {
	for _, delimiter := range delimiters {
		p := o.parser(head, delimiter)
		rows, _ := p.sample(head, sampleRows)
		if len(rows) == 0 {
			continue
		}
		header, names := -1, o.Header
		if names == nil {
			header = likelyHeader(rows)
			names = rows[header].fields
		}
		if r := o.newReading(p, rows, header, names); r.better(guess) {
			guess = r
		}
		for i, row := range rows[:min(len(rows), headerRows)] {
			if o.Header != nil || len(o.Columns) == 0 || o.firstAbsent(row.fields) >= 0 {
				continue
			}
			if r := o.newReading(p, rows, i, row.fields); r.better(best) {
				best = r
			}
		}
	}
	if o.Header != nil || len(o.Columns) == 0 {
		best = guess
	}
	return best, guess
}

// firstAbsent returns the index of a wanted column that names lacks, or -1.
func (o *Options) firstAbsent(names []string) int {
	return slices.IndexFunc(o.Columns, func(want string) bool {
		return !slices.ContainsFunc(names, func(name string) bool { return loosely(name, want) })
	})
}

// likelyHeader returns the fullest row of the usual width that comes before the
// first row with numbers.
func likelyHeader(rows []sampled) int {
	counts, usual := map[int]int{}, 0
	for _, row := range rows {
		n := len(row.fields)
		if counts[n]++; counts[n] >= counts[usual] {
			usual = n
		}
	}
	isNumber := func(s string) bool { _, ok := splitNumber(s); return ok }
	best, most := 0, 0
	for i, row := range rows {
		n := filled(row.fields)
		if len(row.fields) < usual-1 {
			continue
		}
		numbers := slices.ContainsFunc(row.fields, isNumber) && 2*n > usual
		if n > most && (!numbers || 2*most < usual) && (most < 2 || 3*most <= 2*usual) {
			best, most = i, n
		}
		if numbers {
			break
		}
	}
	return best
}

func (o *Options) checkColumns(r reading) error {
	for _, want := range o.Columns {
		_, err := column(r.names, want)
		switch {
		case err == nil:
			continue
		case find(r.names, want) != nil, o.Header != nil:
			return err
		case len(r.names) == 1:
			return fmt.Errorf("%w; if the delimiter is unusual, set Delimiter", err)
		}
		return fmt.Errorf("%w; if the input has no header row, set Header", err)
	}
	return nil
}

// column returns the index of the one name that fits want.
func column(names []string, want string) (int, error) {
	found := find(names, want)
	switch len(found) {
	case 0:
		return 0, unknownColumn(want, names)
	case 1:
		return found[0], nil
	}
	return 0, fmt.Errorf("the column name %q is %w: it fits columns %d and %d; rename one of them", want, ErrAmbiguous, found[0]+1, found[1]+1)
}

func (r reading) dialect(head string) dialect {
	rows, _ := r.parser.sample(head, math.MaxInt)
	rows = rows[r.header+1:]
	d := dialect{Delimiter: r.parser.delimiter, Names: r.names}
	for i := 1; i < len(rows); i++ {
		before := rows[i-1].fields
		d.Totals = d.Totals || isTotal(before) && filled(before) == filled(r.names) && fits(rows[i].fields, r.names) && !isTotal(rows[i].fields)
	}
	hint := d.Delimiter
	if len(r.names) == 1 { // no delimiter was seen, so it suggests nothing
		hint = 0
	}
	d.Styles = styles(slices.DeleteFunc(rows, func(row sampled) bool { return !fits(row.fields, r.names) }), len(r.names), hint)
	return d
}
