package torch

import (
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"slices"
	"strings"

	"github.com/tproc/tproc/internal/store"
	"github.com/tproc/tproc/io/format"
	"github.com/tproc/tproc/io/pickle"
	"github.com/tproc/tproc/io/zip"
)

// pickleName is that of the pickle in the archive's one folder, which is named after the file as it was first called.
const pickleName = "data.pkl"

func isPickleName(member string) bool {
	_, name, _ := strings.Cut(member, "/")
	return name == pickleName
}

func isPickle(e zip.Entry) bool { return isPickleName(e.Name) }

// IsArchive reports whether a zip archive is one of PyTorch's, whatever the order of its members.
func IsArchive(in store.Input) bool {
	size, err := in.Size()
	if err != nil {
		return false
	}
	// The reader of either format reports any error, and has the budget for a larger directory.
	a, err := zip.Read(in, size, format.ReadOptions{Memory: 16 << 20})
	return err == nil && slices.ContainsFunc(a.Entries, isPickle)
}

// archive is the zip form.
type archive struct {
	*zip.Archive
	options   format.ReadOptions
	members   map[string]int // the index of each entry, by its name below the folder
	bigEndian bool
}

func loadArchive(ctx context.Context, source io.ReaderAt, size int64, options format.ReadOptions) (*saved, error) {
	entries, err := zip.Read(source, size, options)
	if err != nil {
		return nil, err
	}
	a := &archive{Archive: entries, options: options}
	held, err := a.index()
	if err != nil {
		return nil, err
	}
	if _, isScript := a.members["constants.pkl"]; isScript {
		return nil, errors.New("it is a TorchScript program, whose tensors tproc does not read; save them with torch.save(torch.jit.load(IN).state_dict(), OUT)")
	}
	if err := a.readByteOrder(); err != nil {
		return nil, err
	}
	options = options.Holding(held)
	loaded, err := pickle.Load(ctx, func(read func(io.Reader) error) error { return a.scan(pickleName, read) },
		pickle.Options{Afford: affordPickle(options), Persistent: parseID})
	loaded.Held += held
	return &saved{loaded, a}, err
}

func affordPickle(options format.ReadOptions) func(int64) error {
	return func(bytes int64) error {
		// How much the rest needs is not known yet.
		if options.Afford(bytes, "") != nil {
			return fmt.Errorf("reading its pickle needs more than the %d MiB that the budget leaves it; raise memory", options.Memory>>20)
		}
		return nil
	}
}

// index fills in the members, and returns the bytes that the directory takes.
func (a *archive) index() (held int64, err error) {
	at := slices.IndexFunc(a.Entries, isPickle)
	if at < 0 {
		return 0, fmt.Errorf("it is a zip archive without the %s that torch.save writes", pickleName)
	}
	folder := strings.TrimSuffix(a.Entries[at].Name, pickleName)
	a.members = make(map[string]int, len(a.Entries))
	for i, e := range a.Entries {
		const entryBytes = 128
		held += entryBytes + int64(len(e.Name)+len(e.Comment))
		name, inFolder := strings.CutPrefix(e.Name, folder)
		_, isRepeated := a.members[name]
		switch {
		case !inFolder && isPickle(e):
			return 0, errors.New("the archive holds several files of torch.save; give each as its own input")
		case inFolder && isRepeated:
			return 0, fmt.Errorf("two members are named %q", e.Name)
		case inFolder:
			a.members[name] = i
		}
	}
	return held, nil
}

func (a *archive) member(name string) (zip.Member, error) {
	index, found := a.members[name]
	if !found {
		return zip.Member{}, fmt.Errorf("the archive is damaged: it lacks the member %.100q", name)
	}
	m, err := a.Member(index)
	if err != nil {
		return m, fmt.Errorf("member %q: %w", a.Entries[index].Name, err)
	}
	return m, nil
}

// hasCRC is false for the members of a file that was saved after set_crc32_options(False).
func hasCRC(m zip.Member) bool { return m.CRC != 0 }

// scan gives read a member that holds no elements, and then checks its CRC.
func (a *archive) scan(name string, read func(io.Reader) error) error {
	m, err := a.member(name)
	if err != nil {
		return err
	}
	if m.Size > pickle.MaxBytes {
		return fmt.Errorf("member %q of %d bytes is past the limit of 4 GiB", m.Name, m.Size)
	}
	return m.Scan(a.options.Pool, func(content io.Reader) error {
		sum := crc32.NewIEEE()
		content = io.TeeReader(io.LimitReader(content, m.Size), sum)
		if err := read(content); err != nil {
			return err
		}
		if _, err := io.Copy(io.Discard, content); err != nil {
			return err
		}
		if hasCRC(m) && sum.Sum32() != m.CRC {
			return zip.ChecksumError(m.Name)
		}
		return nil
	})
}

func (a *archive) readByteOrder() error {
	const name = "byteorder"
	if _, found := a.members[name]; !found {
		return nil // torch.load takes older files to be little-endian too
	}
	return a.scan(name, func(content io.Reader) error {
		order, err := io.ReadAll(io.LimitReader(content, 16))
		a.bigEndian = string(order) == "big"
		if err == nil && !a.bigEndian && string(order) != "little" {
			return fmt.Errorf("its byte order is %q, and neither little nor big", order)
		}
		return err
	})
}

func memberOf(s *storage) string { return "data/" + s.key }

func (a *archive) prefetch(s *storage) {
	if index, found := a.members[memberOf(s)]; found {
		a.Prefetch(index)
	}
}

func (a *archive) open(s *storage) (format.Data, io.Closer, error) {
	m, err := a.member(memberOf(s))
	if err != nil {
		return format.Data{}, nil, err
	}
	if m.Size != s.bytes {
		return format.Data{}, nil, fmt.Errorf("the archive is damaged: member %q has %d bytes, and its storage %d", m.Name, m.Size, s.bytes)
	}
	data, closer := m.Data(0, a.options)
	if hasCRC(m) {
		data.Check = &format.Check{Offset: data.Offset, Length: m.Size, CRC: m.CRC, Mismatch: zip.ChecksumError(m.Name)}
	}
	if a.bigEndian {
		data.Swap = s.dtype.Size() / s.dtype.words
	}
	return data, closer, nil
}
