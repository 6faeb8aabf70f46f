package main

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestStatsPrintsRunningFigures(t *testing.T) {
	got := demo(t, "k,v\na,NA\na,1\na,2.5\n", "stats", "--key", "k", "--value", "v")
	require.Equal(t, exitOK, got.status, got.stderr)
	assert.Equal(t, `{"key":"a","count":0,"missing":1,"sum":0,"min":null,"max":null}
{"key":"a","count":1,"missing":1,"sum":1,"min":1,"max":1}
{"key":"a","count":2,"missing":1,"sum":3.5,"min":1,"max":2.5}
`, got.stdout)
}

func TestStatsKeepsDigits(t *testing.T) {
	for values, want := range map[string]string{
		"9007199254740993 9007199254740992 9007199254740994.0": `"sum":27021597764222979,"min":9007199254740992,"max":9007199254740994}`,
		"9223372036854775807 9223372036854775806 -1":           `"sum":18446744073709551612,"min":-1,"max":9223372036854775807}`,
		strings.Repeat("9007199254740991 ", 2000):              `"sum":18014398509481982000,`,
		strings.Repeat("0.1 ", 10):                             `"sum":1,`,
		"1e100 0.5 -1e100":                                     `"sum":0.5,"min":-1e+100,"max":1e+100}`,
	} {
		got := demo(t, "v\n"+strings.ReplaceAll(values, " ", "\n"), "stats", "--value", "v", "--final")
		assert.Contains(t, got.stdout, want, got.stderr)
	}
}

func TestStatsGoesOnFromACheckpointOrItsOwnOutput(t *testing.T) {
	first, second := "k,v\na,9007199254740993\nb,\nc,0.5\n", `{"k":"a","v":2}`+"\n"+`{"k":"b","v":-1}`+"\n"
	args := []string{"stats", "--key", "k", "--value", "v", "--final"}
	want := `{"key":"a","count":2,"missing":0,"sum":9007199254740995,"min":2,"max":9007199254740993}
{"key":"b","count":1,"missing":1,"sum":-1,"min":-1,"max":-1}
{"key":"c","count":1,"missing":0,"sum":0.5,"min":0.5,"max":0.5}
`
	dir := "--checkpoint-dir=" + t.TempDir()
	saved := demo(t, first, append(args, dir)...).stdout
	assert.Equal(t, want, demo(t, second, append(args, dir)...).stdout)
	assert.Equal(t, want, demo(t, second, append(args, "--initial-state", tempFile(t, saved))...).stdout)
}

func TestStatsNamesTheFlagThatSettlesIt(t *testing.T) {
	for _, c := range []struct{ input, flag, value, sum string }{
		{"k;v\na;1,234\n", "--decimal", "=comma", "1.234"},
		{"k:v\na:1\n", "--delimiter", "=:", "1"},
		{"a,1\nb,2\n", "--header", "=k,v", "3"},
		{"k,v\na,1\nb\n", "--ragged-rows", "", "1"},
		{"k,v\na,1\nTotal,1\n", "--keep-totals", "", "2"},
		{"k,v\n\"a,1\nb,2\n", "--no-quotes", "", "3"},
		{`{"k":1}`, "--sparse", "", "0"},
		{"k,v\na,x\nb,2\n", "--on-bad-record", "=skip", "2"},
		{"v\n1e308\n1e308\n-1e308\n", "--on-bad-record", "=skip", "0"},
	} {
		args := []string{"stats", "--value", "v", "--final", "--input", tempFile(t, c.input)}
		got := demo(t, "", args...)
		assert.Equal(t, exitFailed, got.status, c.input)
		assert.Contains(t, got.stderr, c.flag)
		assert.Contains(t, demo(t, "", append(args, c.flag+c.value)...).stdout, `"sum":`+c.sum+",")
	}
}

func TestStatsReadsANamedEncoding(t *testing.T) {
	got := demo(t, "k,v\n\xec\xe8\xf0,1\n", "stats", "--key", "k", "--value", "v", "--encoding", "windows-1251")
	assert.Contains(t, got.stdout, `"key":"мир"`)
}

func TestStatsRefusesWrongUsage(t *testing.T) {
	for _, flag := range []string{"--value=", "--key=", "--decimal=x", "--delimiter=ab", "--delimiter=é", "--encoding=x", "--max-record-size=2GiB"} {
		assert.Equal(t, exitUsage, demo(t, "v\n1\n", "stats", "--value", "v", flag).status, flag)
	}
}
