package pipeline

import (
	"maps"
	"slices"

	"github.com/tproc/tproc/internal/runner"
	"github.com/tproc/tproc/internal/store"
)

// stageLog collects what one stage did, for its StageResult.
type stageLog struct {
	changed, left      map[string]bool
	several, truncated bool
}

func (r *run) logChoices(choices []*runner.Choice) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for i, choice := range choices {
		log := &r.stageLogs[i]
		if log.changed == nil {
			log.changed, log.left = map[string]bool{}, map[string]bool{}
		}
		log.several = log.several || len(choice.Changed) > 1 || len(choice.Left) > 0
		log.add(log.changed, choice.Changed)
		log.add(log.left, choice.Left)
	}
}

func (l *stageLog) add(set map[string]bool, names []string) {
	for _, name := range names {
		if len(set) == MaxStageNames && !set[name] {
			l.truncated = true
			return
		}
		set[name] = true
	}
}

func (r *run) stageResults() (results []StageResult) {
	for i, log := range r.stageLogs {
		if log.changed == nil || r.finishing {
			continue // no stage ran
		}
		result := StageResult{Stage: r.stages[i].Name(), Clamped: r.stages[i].Clamped()}
		result.AtMost = result.Clamped != nil && *result.Clamped > 0 && slices.ContainsFunc(r.stages[i+1:], (*runner.Prepared).MayReadTwice)
		if log.several && len(log.changed) > 0 {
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
