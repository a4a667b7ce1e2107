package chain

import (
	"maps"
	"slices"

	"github.com/tproc/tproc/internal/runner"
	"github.com/tproc/tproc/internal/store"
)

// Result has the fields of pipeline.StageResult, which says what one stage did in a whole run.
type Result struct {
	Stage     string
	Changed   []string
	Left      []string
	Truncated bool
	Clamped   *int64
	AtMost    bool
}

// MostNames bounds each list of a Result.
const MostNames = 1000

// stageLog collects the names of the tensors that one stage changed and left.
type stageLog struct {
	changed, left map[string]bool
	hadChoice     bool // some input had more than the one tensor that the stage changed
	truncated     bool
}

// Log adds an input whose work is done to the Results.
func (c *Chain) Log(choices Choices) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for i, choice := range choices {
		log := &c.logs[i]
		if log.changed == nil {
			log.changed, log.left = map[string]bool{}, map[string]bool{}
		}
		log.hadChoice = log.hadChoice || len(choice.Changed) > 1 || len(choice.Left) > 0
		log.add(log.changed, choice.Changed)
		log.add(log.left, choice.Left)
	}
}

func (l *stageLog) add(set map[string]bool, names []string) {
	for _, name := range names {
		if len(set) == MostNames && !set[name] {
			l.truncated = true
			return
		}
		set[name] = true
	}
}

// Results has an entry for each stage that chose among several tensors, or that counts the values that it clamps.
func (c *Chain) Results() (results []Result) {
	for i, log := range c.logs {
		if log.changed == nil {
			continue // no input was done
		}
		result := Result{Stage: c.stages[i].Name(), Clamped: c.stages[i].Clamped()}
		result.AtMost = result.Clamped != nil && *result.Clamped > 0 && slices.ContainsFunc(c.stages[i+1:], (*runner.Prepared).MayReadTwice)
		if log.hadChoice && len(log.changed) > 0 {
			result.Changed = slices.SortedFunc(maps.Keys(log.changed), store.NaturalCompare)
			result.Left = slices.SortedFunc(maps.Keys(log.left), store.NaturalCompare)
			result.Truncated = log.truncated
		}
		if result.Changed != nil || result.Clamped != nil {
			results = append(results, result)
		}
	}
	return results
}
