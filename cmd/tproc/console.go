package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"os"
)

// console is a command's standard streams and output settings. Results go to standard output, and messages to standard
// error.
type console struct {
	stdin, stdout, stderr *os.File
	json                  bool
	quiet                 bool
	// dataOnStdout is set when tensor data goes to standard output. JSON reports then go to standard error.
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

// notices prints notes that the user should see, even under --quiet.
func (c *console) notices(notices []string) {
	for _, notice := range notices {
		c.say("note:", yellow, notice)
	}
}
