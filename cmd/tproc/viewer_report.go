package main

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/tproc/tproc/internal/analysis"
	"github.com/tproc/tproc/internal/catalog"
	"github.com/tproc/tproc/pipeline"
)

// viewReport holds the fields of a JSON report that follow its list of results.
type viewReport struct {
	Equal    *bool           `json:"equal,omitempty"`
	SNR      *analysis.Float `json:"snr_db,omitempty"`
	Outputs  []string        `json:"outputs,omitempty"`
	Notices  []string        `json:"notices,omitempty"`
	Failures []errorReport   `json:"failures,omitempty"`
	Status   int             `json:"status"`
}

// printList writes a JSON report an item at a time, since a long list would not fit in memory as text.
func printList[T any](c *console, key string, items []T, rest viewReport) error {
	out := bufio.NewWriter(c.stdout)
	write := func(before, indent string, value any, skip int) error {
		text, err := json.MarshalIndent(value, indent, "  ")
		if err == nil {
			_, err = out.WriteString(before + safeJSON(string(text[skip:])))
		}
		return err
	}
	_, _ = fmt.Fprintf(out, "{\n  %q: [", key) // Flush reports a failure
	before := "\n    "
	for _, item := range items {
		if err := write(before, "    ", item, 0); err != nil {
			return err
		}
		before = ",\n    "
	}
	if err := write("\n  ],", "", rest, len("{")); err != nil {
		return err
	}
	_ = out.WriteByte('\n')
	return out.Flush()
}

// conclude prints the results of inspect or stats, and then the failures. key names the list of results in JSON, and
// caption describes the picture, if one was written.
func conclude[T any](
	v *viewer, inputs *catalog.Catalog, key string, results []T, failures []error, caption string, printText func() error,
) error {
	report := viewReport{Notices: inputs.Notices()}
	if caption != "" {
		report.Outputs = []string{v.picture}
	}
	for _, failure := range failures {
		report.Failures = append(report.Failures, reportError(failure))
		report.Status = max(report.Status, statusFailed)
		if errors.Is(failure, pipeline.ErrInvalid) {
			report.Status = statusInvalid
		}
	}
	if len(results) == 0 && len(failures) == 1 {
		return failures[0]
	}
	if v.json {
		printText = func() error { return printList(v.console, key, results, report) }
	}
	err := printText()
	if !v.json {
		v.notices(report.Notices)
	}
	for _, failure := range failures {
		v.complain(failure)
	}
	if caption != "" && !v.quiet && !v.json {
		v.say("", plain, "wrote "+v.picture+": "+caption)
	}
	if report.Status != statusDone {
		return exitStatus(report.Status)
	}
	return err
}
