package checkpoint_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/trackstate/trackstate/checkpoint"
)

func TestCodecRestoresCopiesAndMeasuresAState(t *testing.T) {
	type visit struct {
		Start time.Time
		Pages []string
		Hits  map[string]int
	}
	c, err := checkpoint.NewCodec[visit]()
	require.NoError(t, err)
	assert.Equal(t, "struct{Start time.Time; Pages []string; Hits map[string]int64}", c.Type().String())
	v := visit{time.Unix(1e9, 5).In(time.FixedZone("", 3600)), []string{"/", "/cart"}, map[string]int{"b": 2, "a": 1}}

	b, err := c.Append(nil, &v)
	require.NoError(t, err)
	var restored visit
	require.NoError(t, c.Decode(b, &restored))
	assert.Equal(t, v, restored)

	clone, err := c.Clone(&v)
	require.NoError(t, err)
	v.Pages[0], v.Hits["a"] = "changed", 9
	assert.Equal(t, restored, clone)

	assert.False(t, c.Flat())
	assert.Greater(t, c.Size(&v), c.Size(&visit{}))
}

func TestCodecRefusesAStateThatWouldNotComeBackWhole(t *testing.T) {
	type tally struct{ count int }
	_, err := checkpoint.NewCodec[tally]()
	require.ErrorIs(t, err, checkpoint.ErrUnsupportedType)
	assert.EqualError(t, err, `unsupported type checkpoint_test.tally: field count is unexported, so it would be lost at a restart; `+
		`export it, tag it msgpack:"-" to leave it out of checkpoints, or give the type that holds it MarshalBinary and UnmarshalBinary methods`)
	_ = tally{count: 1}
}
