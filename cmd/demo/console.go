package main

import (
	"io"
	"os"
	"sync"

	"golang.org/x/term"
)

// console is standard error. On a terminal it keeps a status line below what is
// written; anywhere else it shows none, and so writes no control code.
type console struct {
	mu       sync.Mutex
	out      io.Writer
	terminal bool
	width    int
	showing  bool
}

func newConsole(out io.Writer) *console {
	c := &console{out: out, width: 80}
	if f, ok := out.(*os.File); ok && term.IsTerminal(int(f.Fd())) && os.Getenv("TERM") != "dumb" {
		c.terminal = true
		if width, _, err := term.GetSize(int(f.Fd())); err == nil && width > 0 {
			c.width = width
		}
	}
	return c
}

func (c *console) Write(p []byte) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.show("")
	return c.out.Write(p)
}

// mute drops all that is written from now on.
func (c *console) mute() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.show("")
	c.out = io.Discard
}

// setStatus replaces the status line. An empty text takes it away.
func (c *console) setStatus(text string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.show(text)
}

func (c *console) show(text string) {
	if c.terminal && (c.showing || text != "") {
		_, _ = io.WriteString(c.out, "\r\x1b[K"+text[:min(len(text), c.width-1)])
		c.showing = text != ""
	}
}
