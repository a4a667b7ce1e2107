package main

import (
	"math"
	"os"
	"strings"

	"golang.org/x/term"
)

func isTerminal(file *os.File) bool { return term.IsTerminal(int(file.Fd())) }

// widthOf returns the width of a terminal in columns. Any other file has no limit.
func widthOf(file *os.File) int {
	if width, _, err := term.GetSize(int(file.Fd())); err == nil && width > 0 {
		return width
	}
	return math.MaxInt32
}

// drawsOn reports whether file is a terminal that can redraw a line.
func drawsOn(file *os.File) bool { return isTerminal(file) && os.Getenv("TERM") != "dumb" }

// style is a terminal's code for a colour or weight.
type style string

const (
	plain  style = ""
	bold   style = "1"
	faint  style = "2"
	red    style = "1;31"
	yellow style = "33"
)

// paint wraps text in the escape codes of a style, or returns it unchanged when colour is off.
type paint func(look style, text string) string

// painter returns the paint for a file. Colour is on only for a terminal, and only if NO_COLOR is not set.
func painter(file *os.File) paint {
	enabled := drawsOn(file) && os.Getenv("NO_COLOR") == ""
	return func(look style, text string) string {
		if !enabled || look == plain || strings.TrimSpace(text) == "" {
			return text
		}
		return "\x1b[" + string(look) + "m" + text + "\x1b[0m"
	}
}
