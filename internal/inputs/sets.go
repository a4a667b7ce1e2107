package inputs

import (
	"context"

	"github.com/tproc/tproc/io/format"
)

// SetReader finds and reads one kind of file set: a format whose content lies in several files, such as a model folder.
// Package filesets has the table of them. Any of the functions may be nil.
type SetReader struct {
	// FindFolder returns the matches that a folder stands for, or nil if the folder is not such a set.
	FindFolder func(ctx context.Context, f *Finder, folder string) ([]Match, error)
	// FindFile returns the match that a file stands for, going by its name, or nil if it does not stand for a set.
	FindFile func(f *Finder, path string) *Match
	// FindTables takes the sets out of the files of a folder. It returns their tables, or the one match
	// of a set that has none, and the files that remain.
	FindTables func(ctx context.Context, f *Finder, files []Match) (tables, rest []Match, err error)
	// Merge is given all the matches of a job, and leaves one of those that belong to the same set.
	Merge func(ctx context.Context, f *Finder, matches []Match) []Match
	// Complete is given each file that was opened by itself, and adds what lies in the files that belong with it.
	// It reads those with the same options.
	Complete func(ctx context.Context, o *Opener, s *Source, file *File, options format.ReadOptions) error
}

// FoundSet is a set of files that has been found. It is a WholeSet or a TableSet.
type FoundSet interface {
	// Origin is the path that the set and its outputs are named after.
	Origin() Match
}

// WholeSet is a set that is opened as one file.
type WholeSet interface {
	FoundSet
	Open(ctx context.Context, o *Opener, s *Source) (File, error)
}

// TableSet is a set of tables, which are opened one by one and concatenated. Each is a Match, and they stand together.
type TableSet interface {
	FoundSet
	// Len is the number of tables.
	Len() int
	// Folder holds the tables. It ends in a slash.
	Folder() string
	// Open reads the set's other files, after the tables.
	Open(ctx context.Context, o *Opener, s *Source) error
}

// OpenSet is what a set keeps in a Source about its files, to write a set of the same kind later.
type OpenSet interface {
	// Kind names the kind of set.
	Kind() string
}

// TellOf passes on what the reader of a file has to tell the user.
func (o *Opener) TellOf(file *format.File) {
	if file.Notice != "" {
		o.Report.Notice(file.Notice)
	}
}

func (m Match) isWholeSet() bool {
	_, is := m.Set.(WholeSet)
	return is
}

func (m Match) tables() TableSet {
	tables, _ := m.Set.(TableSet)
	return tables
}
