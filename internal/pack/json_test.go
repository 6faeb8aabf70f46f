package pack

import (
	"math"
	"math/big"
	"net"
	"net/netip"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func renders[T any](t *testing.T, v T, want string) {
	t.Helper()
	got, err := JSON(codecFor[T](t).Type(), encoded(t, v))
	require.NoError(t, err)
	assert.Equal(t, want, string(got))
}

func TestJSONNeedsOnlyTheDescription(t *testing.T) {
	type tree struct {
		IP   net.IP
		Kids []*tree
	}
	renders(t, pair[uint64, int64]{math.MaxUint64, math.MinInt64}, `{"Key":18446744073709551615,"Value":-9223372036854775808}`)
	renders(t, new(big.Int).Lsh(big.NewInt(1), 70), "1180591620717411303424")
	renders(t, []float64{math.NaN(), math.Inf(1), math.Inf(-1), 1e6, 1e-9}, `["NaN","+Inf","-Inf",1000000,1e-09]`)
	renders(t, float32(0.1), "0.1")
	renders(t, []time.Time{{}, time.Unix(1e9, 5e8).In(time.FixedZone("", 19800))}, `["0001-01-01T00:00:00Z","2001-09-09T07:16:40.5+05:30"]`)
	renders(t, pair[string, []byte]{"<\"\xff", []byte("hi")}, `{"Key":"<\"\ufffd","Value":"aGk="}`)
	renders(t, map[int]bool{2: true, 1: false}, `{"1":false,"2":true}`)
	renders(t, map[netip.Addr]*int{netip.IPv6Loopback(): nil}, `{"::1":null}`)
	renders(t, map[Other]string{{1}: "a"}, `[{"key":{"ID":1},"value":"a"}]`)
	renders(t, map[Other]string{}, `[]`)
	renders(t, streamed{map[string]string{"a": "b"}}, `{"a":"b"}`)
	renders(t, tree{Kids: []*tree{{IP: net.IPv4(1, 2, 3, 4)}}}, `{"IP":null,"Kids":[{"IP":"1.2.3.4","Kids":null}]}`)

	_, err := JSON(codecFor[[]int](t).Type(), []byte{0x92, 1})
	assert.ErrorIs(t, err, ErrMalformed)
}
