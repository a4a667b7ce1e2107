package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"math"
	"os"
	"strings"

	"golang.org/x/term"
)

// console is where a command talks. Results go to standard output, and messages to standard error.
type console struct {
	stdin, stdout, stderr *os.File
	json                  bool
	quiet                 bool
	// dataOnStdout moves JSON reports to standard error.
	dataOnStdout bool
}

func newConsole() *console { return &console{stdin: os.Stdin, stdout: os.Stdout, stderr: os.Stderr} }

// print writes a result. Text from files must have passed through safe.
func (c *console) print(text string) error {
	_, err := io.WriteString(c.stdout, text)
	return err
}

// printJSON writes a report as one JSON value.
func (c *console) printJSON(report any) error {
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", "  ")
	if err := encoder.Encode(report); err != nil {
		return err
	}
	_, err := io.WriteString(c.reportFile(), safeJSON(text.String()))
	return err
}

func (c *console) reportFile() *os.File {
	if c.dataOnStdout {
		return c.stderr
	}
	return c.stdout
}

// say writes one line to standard error, unless JSON goes there.
func (c *console) say(label string, look style, text string) {
	if c.json && c.dataOnStdout {
		return
	}
	if label != "" {
		label = painter(c.stderr)(look, label) + " "
	}
	_, _ = fmt.Fprintln(c.stderr, label+safe(text))
}

func (c *console) complain(err error) { c.say("tproc:", red, err.Error()) }

// notices says what the user should know. Not even --quiet hides it.
func (c *console) notices(notices []string) {
	for _, notice := range notices {
		c.say("note:", yellow, notice)
	}
}

func isTerminal(file *os.File) bool { return term.IsTerminal(int(file.Fd())) }

// widthOf is the columns of a terminal. Any other file has no limit.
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

// paint gives text a style, where that is wanted.
type paint func(look style, text string) string

// painter paints only for a terminal, and not under NO_COLOR.
func painter(file *os.File) paint {
	enabled := drawsOn(file) && os.Getenv("NO_COLOR") == ""
	return func(look style, text string) string {
		if !enabled || look == plain || strings.TrimSpace(text) == "" {
			return text
		}
		return "\x1b[" + string(look) + "m" + text + "\x1b[0m"
	}
}
