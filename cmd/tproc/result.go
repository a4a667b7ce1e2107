package main

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/tproc/tproc/pipeline"
)

// sidecarSuffix ends the name of the file that holds the parameters of the codes beside it.
const sidecarSuffix = ".quant.npz"

// resultReport is a run in JSON.
type resultReport struct {
	*pipeline.Result
	Seconds  float64       `json:"seconds"`
	Failures []errorReport `json:"failures,omitempty"`
	Error    *errorReport  `json:"error,omitempty"`
	Status   int           `json:"status"`
}

// report tells of a run that came to its end. Under --keep-going, err sums up its failures.
func (l *launcher) report(result *pipeline.Result, err error, elapsed time.Duration) error {
	report := resultReport{Result: result, Seconds: elapsed.Seconds()}
	if result.Outputs == nil {
		result.Outputs = []string{}
	}
	for _, failure := range result.Failures {
		l.complain(failure)
		report.Failures = append(report.Failures, reportError(failure))
	}
	if err != nil {
		report.Error, report.Status = new(reportError(err)), statusFailed
	}
	if l.json {
		if err := l.printJSON(report); err != nil {
			return err
		}
	} else {
		l.notices(result.Notices)
		if !l.quiet {
			for _, stage := range result.Stages {
				l.say("", plain, stageLine(stage))
			}
			l.say("", plain, closingLine(result, l.options.Shard, elapsed))
		}
		if err != nil {
			l.complain(err)
		}
	}
	if err != nil {
		return exitStatus(statusFailed)
	}
	return nil
}

func closingLine(result *pipeline.Result, shard pipeline.Shard, elapsed time.Duration) string {
	line := "wrote " + describeOutputs(result.Outputs)
	if shard.Count > 0 {
		done := fmt.Sprintf("did shard %d/%d", shard.Index, shard.Count)
		if len(result.Outputs) > 0 {
			done += ", " + line
		}
		line = done
	}
	if result.Skipped > 0 {
		line += ", skipped " + counted(result.Skipped, "up-to-date input")
	}
	return fmt.Sprintf("%s: %s read, %s written, %s", line, formatBytes(result.BytesRead), formatBytes(result.BytesWritten), formatDuration(elapsed))
}

// stageLine says what a stage changed and left, as in "cast: changed x; left y".
func stageLine(stage pipeline.StageResult) string {
	var parts []string
	if len(stage.Changed) > 0 {
		parts = append(parts, "changed "+listNames(stage.Changed, stage.Truncated))
	}
	if len(stage.Left) > 0 {
		parts = append(parts, "left "+listNames(stage.Left, stage.Truncated))
	}
	if stage.AtMost {
		parts = append(parts, "clamped at most "+countedValues(*stage.Clamped))
	} else if stage.Clamped != nil {
		parts = append(parts, "clamped "+countedValues(*stage.Clamped))
	}
	return stage.Stage + ": " + strings.Join(parts, "; ")
}

// listNames gives a short list whole. Of a long one, it folds the names that differ only in their numbers.
func listNames(names []string, truncated bool) string {
	const shown = 8
	if len(names) <= shown {
		return strings.Join(names, ", ")
	}
	truncated = truncated && len(names) == pipeline.MaxStageNames
	groups := foldLayers(names, withoutNumbers)
	var items []string
	rest := len(names)
	for _, group := range groups[:min(len(groups), shown)] {
		item := foldedName(group)
		if len(group) > 1 && !truncated {
			item += fmt.Sprintf(" (%d)", len(group))
		}
		items, rest = append(items, item), rest-len(group)
	}
	switch text := strings.Join(items, ", "); {
	case truncated:
		return text + " and more"
	case rest > 0:
		return fmt.Sprintf("%s and %d more", text, rest)
	default:
		return text
	}
}

// describeOutputs always mentions sidecars, since codes copied without them are plain integers.
func describeOutputs(paths []string) string {
	isSidecar := func(path string) bool { return strings.HasSuffix(path, sidecarSuffix) }
	files := slices.DeleteFunc(slices.Clone(paths), isSidecar)
	sidecars := len(paths) - len(files)
	var text string
	switch {
	case len(paths) == 0:
		return "nothing"
	case len(files) == 0:
		return strings.Join(paths, ", ")
	case slices.Equal(files, []string{"-"}):
		text = "standard output"
	case len(files) == 1:
		text = files[0]
	default:
		text = counted(len(files), "file")
		if folder := commonFolder(files); folder != "" {
			text += " in " + folder
		} else {
			text += " (" + files[0] + ", ...)"
		}
	}
	switch {
	case sidecars == 1:
		text += " and the sidecar " + paths[slices.IndexFunc(paths, isSidecar)]
	case sidecars > 1:
		text += fmt.Sprintf(" and %d sidecars (*%s)", sidecars, sidecarSuffix)
	}
	return text
}

// commonFolder ends in a separator, or is empty.
func commonFolder(paths []string) string {
	first, last := slices.Min(paths), slices.Max(paths)
	shared := 0
	for shared < len(first) && first[shared] == last[shared] {
		shared++
	}
	return first[:strings.LastIndexAny(first[:shared], `/\`)+1]
}
