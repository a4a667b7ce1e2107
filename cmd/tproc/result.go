package main

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/tproc/tproc/pipeline"
)

// sidecarSuffix ends the name of a sidecar: the file with the quantization parameters of the output beside it.
const sidecarSuffix = ".quant.npz"

// resultReport is the JSON report of a run.
type resultReport struct {
	*pipeline.Result
	Seconds  float64       `json:"seconds"`
	Failures []errorReport `json:"failures,omitempty"`
	Error    *errorReport  `json:"error,omitempty"`
	Status   int           `json:"status"`
}

// report prints the result of a run that reached its end. err is not nil if some files failed under --keep-going.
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
		report.Error = new(reportError(err))
		report.Status = statusFailed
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
	return fmt.Sprintf("%s: %s read, %s written, %s",
		line, formatBytes(result.BytesRead), formatBytes(result.BytesWritten), formatDuration(elapsed))
}

// stageLine says which tensors a stage changed and which it left alone, as in "cast: changed x; left y".
func stageLine(stage pipeline.StageResult) string {
	var clauses []string
	if len(stage.Changed) > 0 {
		clauses = append(clauses, "changed "+listNames(stage.Changed, stage.Truncated))
	}
	if len(stage.Left) > 0 {
		clauses = append(clauses, "left "+listNames(stage.Left, stage.Truncated))
	}
	if stage.AtMost {
		clauses = append(clauses, "clamped at most "+countedValues(*stage.Clamped))
	} else if stage.Clamped != nil {
		clauses = append(clauses, "clamped "+countedValues(*stage.Clamped))
	}
	return stage.Stage + ": " + strings.Join(clauses, "; ")
}

// listNames joins names with commas. In a long list, names that differ only in their numbers become one item.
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
		items = append(items, item)
		rest -= len(group)
	}
	text := strings.Join(items, ", ")
	switch {
	case truncated:
		return text + " and more"
	case rest > 0:
		return fmt.Sprintf("%s and %d more", text, rest)
	default:
		return text
	}
}

// describeOutputs summarizes the paths that a run writes. It always mentions sidecars, because quantized data that is
// copied without its sidecar reads as plain integers.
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

// commonFolder returns the deepest folder that holds all paths, with its final separator, or "" if there is none.
func commonFolder(paths []string) string {
	first, last := slices.Min(paths), slices.Max(paths)
	shared := 0
	for shared < len(first) && first[shared] == last[shared] {
		shared++
	}
	return first[:strings.LastIndexAny(first[:shared], `/\`)+1]
}
