package pipeline

import (
	"context"
	"fmt"
	"slices"

	"github.com/tproc/tproc/internal/store"
)

// datasetDict is the dataset_dict.json of an output. Each split is a unit of its own, so the first to be replaced
// removes this file, and the run writes it when all are done. Splits of two runs then never load as one dataset.
type datasetDict struct {
	path   string
	text   []byte
	splits int
	first  bool // the unit is the first of them
}

// splitMark is membership.member for the files of a split.
const splitMark = "split"

// refuseUnlistedSplit refuses to read a split that tproc wrote, as part of a folder that lacks its dataset_dict.json.
func (r *run) refuseUnlistedSplit(ctx context.Context, state string) error {
	file, err := r.storeOf(state).Existing(ctx, state)
	if err != nil || parseLabel(file.Label).member != splitMark {
		return inFile(state, err)
	}
	return &Error{File: folderAbove(folderOf(state)), Err: fmt.Errorf("it has no %s, so the run that wrote its splits did not end, "+
		"and they may be from different runs; complete that run, or name the splits one by one", datasetSplits)}
}

// label is the same for every run that lists the same splits.
func (d *datasetDict) label() string { return label{made: digestOf(d.text).String()}.String() }

// checkDict refuses to replace somebody else's dataset_dict.json.
func (r *run) checkDict(ctx context.Context, w *work) (existingFile, error) {
	old, err := r.existing(ctx, w.dict.path)
	file := existingFile{Existing: old, path: w.dict.path, ownOnly: true}
	if err != nil || r.isSharded() && old.Label == w.dict.label() {
		return file, err
	}
	return file, r.checkLoss(w, file)
}

// dictRemoval gives the step that must come before a split is replaced. The same split, written again, needs none.
func (r *run) dictRemoval(ctx context.Context, t *task) ([]store.Step, error) {
	same, err := r.upToDate(ctx, t.digest, t.paths[len(t.paths)-1:])
	if same && !r.recipe.opaque || err != nil {
		return nil, err
	}
	return []store.Step{{Path: t.dict.path}}, nil
}

// publishDicts writes the dataset_dict.json of each dataset whose splits have all been published.
func (r *run) publishDicts(ctx context.Context, s *survey) error {
	if !slices.ContainsFunc(s.units, func(u surveyed) bool { return u.dict != nil }) {
		return nil
	}
	r.committing.Wait()
	whole := map[string]int{}
	for i := range s.units {
		u := &s.units[i]
		if u.dict == nil || !u.done && !u.processed || r.failures[u.index] != nil {
			continue
		}
		whole[u.dict.path]++
		if whole[u.dict.path] < u.dict.splits {
			continue
		}
		if err := r.publishDict(ctx, u); err != nil {
			return inFile(u.dict.path, err)
		}
	}
	return nil
}

func (r *run) publishDict(ctx context.Context, u *surveyed) error {
	d := u.dict
	old, err := r.existing(ctx, d.path)
	if err != nil || old.Label == d.label() {
		return err
	}
	if err := r.checkLoss(nil, existingFile{Existing: old, path: d.path, ownOnly: true}); err != nil {
		return err
	}
	if err := r.lockOutputs(ctx); err != nil {
		return err
	}
	out, err := r.storeOf(d.path).Create(r.lasting, d.path, int64(len(d.text)))
	if err != nil {
		return err
	}
	out.SetLabel(d.label())
	if err := store.DefaultAccess(out, last(u.paths)); err != nil {
		return err
	}
	if _, err := out.Write(d.text); err != nil {
		return err
	}
	if err := r.commitNow(d.path, store.Step{Publish: out}); err != nil {
		return err
	}
	r.published([]string{d.path}, int64(len(d.text)))
	return nil
}
