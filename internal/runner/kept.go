package runner

import (
	"sync"

	"github.com/tproc/tproc/internal/engine"
	"github.com/tproc/tproc/internal/lazy"
	"github.com/tproc/tproc/internal/tablerows"
	"github.com/tproc/tproc/io/format"
)

// Kept is what stages keep in scratch space for as long as an input is open. The stages run on an input once to plan it
// and once to write it, and this spares the second time the work of the first.
type Kept struct {
	newSession func() *engine.Session

	mu      sync.Mutex
	indexes map[keptKey]*engine.Index
	tables  map[keptKey]format.TableSource

	sessionsMu sync.Mutex
	sessions   []*engine.Session
}

type keptKey struct {
	stage  *Prepared
	extent int64
}

// NewKept takes a function, and not an engine, because a run replaces its engine after the plan.
func NewKept(newSession func() *engine.Session) *Kept {
	return &Kept{newSession: newSession, indexes: map[keptKey]*engine.Index{}, tables: map[keptKey]format.TableSource{}}
}

func (k *Kept) session() *engine.Session {
	k.sessionsMu.Lock()
	defer k.sessionsMu.Unlock()
	k.sessions = append(k.sessions, k.newSession())
	return k.sessions[len(k.sessions)-1]
}

// Close frees the scratch space.
func (k *Kept) Close() {
	for _, session := range k.sessions {
		_ = session.Close() // it holds nothing that is still needed
	}
}

// Index gives the stage's index for an axis of some extent. It calls build only the first time in an input, with a session
// that lasts while that is open. A stage that passes the index to lazy.Tensor.Take, along axis 0 of some columns of a
// table, need do no more: the runner gives all the other columns the same rows.
func (s *Step) Index(extent int64, build func(*engine.Session) (*engine.Index, error)) (*engine.Index, error) {
	k, key := s.Kept, keptKey{s.stage, extent}
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.indexes[key] == nil {
		index, err := build(k.session())
		if err != nil {
			return nil, err
		}
		k.indexes[key] = index
	}
	return k.indexes[key], nil
}

// keepTableRows makes the columns that are not tensors follow the tensors.
func (s *Step) keepTableRows(rows lazy.Rows) {
	file := s.File
	if rows.Index == nil {
		file.Rows = new(file.Rows.Pick(rows.Range))
		return
	}
	k, key := s.Kept, keptKey{s.stage, file.Rows.Count}
	k.mu.Lock()
	defer k.mu.Unlock()
	table := *file.Header.Table
	if k.tables[key] == nil {
		k.tables[key] = tablerows.Take(table.Sources, *file.Rows, rows.Index, k.session)
	}
	table.Sources = []format.TableSource{k.tables[key]}
	table.Rows = rows.Range
	table.Renumbered = true
	file.Header.Table, file.Rows = &table, new(rows.Range)
}
