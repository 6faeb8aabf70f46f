package spark

import (
	"bufio"
	"encoding/binary"
	"fmt"
	"io"
	"math"
	"net"
)

// link is a connection to the Java side; see glue/Link.java. The first error of
// reading sticks, and so does that of writing, which flush returns.
type link struct {
	net.Conn
	in       *bufio.Reader
	out      *bufio.Writer
	readErr  error
	writeErr error
}

func newLink(conn net.Conn) *link {
	return &link{Conn: conn, in: bufio.NewReader(conn), out: bufio.NewWriter(conn)}
}

func (l *link) readInt() int {
	var word [4]byte
	if l.readErr == nil {
		_, l.readErr = io.ReadFull(l.in, word[:])
	}
	if l.readErr != nil {
		return -1
	}
	return int(int32(binary.BigEndian.Uint32(word[:])))
}

// readBytes returns false at the end of a list, and after an error.
func (l *link) readBytes() ([]byte, bool) {
	n := l.readInt()
	if n < 0 {
		return nil, false
	}
	data := make([]byte, n)
	_, l.readErr = io.ReadFull(l.in, data)
	return data, l.readErr == nil
}

func (l *link) writeInt(n int) {
	_, _ = l.out.Write(binary.BigEndian.AppendUint32(l.out.AvailableBuffer(), uint32(n)))
}

func (l *link) writeBytes(data []byte) {
	if len(data) > math.MaxInt32-8 {
		l.writeErr = fmt.Errorf("a block of %d bytes is more than Java can hold; use smaller batches or more partitions", len(data))
	}
	if l.writeErr == nil {
		l.writeInt(len(data))
		_, _ = l.out.Write(data)
	}
}

func (l *link) writeText(texts ...string) {
	for _, text := range texts {
		l.writeBytes([]byte(text))
	}
}

func (l *link) flush() error {
	if l.writeErr != nil {
		return l.writeErr
	}
	return l.out.Flush()
}
