package zip

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"

	"github.com/tproc/tproc/io/format"
)

const (
	theDirectory      = "the zip directory"
	maxDirectoryBytes = 256 << 20
)

var errDirectory = errors.New(theDirectory + " is damaged")

// directory is what the records at the end of a zip file say.
type directory struct {
	count, length, offset uint64
	comment               string
}

// Archive is a zip file whose directory has been read.
type Archive struct {
	Entries []Entry // in the order of their bytes
	Comment string

	source io.ReaderAt
	end    int64 // of the members
}

// Read reads the directory of an archive of some size.
func Read(source io.ReaderAt, size int64, options format.ReadOptions) (*Archive, error) {
	d, err := readEnd(source, size)
	if err != nil {
		return nil, err
	}
	if err := d.check(size, options); err != nil {
		return nil, err
	}
	records := make([]byte, d.length)
	if err := format.ReadFull(source, records, int64(d.offset), theDirectory); err != nil {
		return nil, err
	}
	// The directory's length decides how many entries there are, as in Python, because without zip64 the count wraps at
	// 65,536.
	entries := make([]Entry, 0, d.count)
	for len(records) > 0 {
		var e Entry
		records = e.parse(records)
		if records == nil {
			return nil, errDirectory
		}
		entries = append(entries, e)
		if err := d.afford(uint64(len(entries)), options); err != nil {
			return nil, err
		}
	}
	if uint64(len(entries)) < d.count {
		return nil, errDirectory
	}
	slices.SortStableFunc(entries, func(a, b Entry) int { return cmp.Compare(a.Offset, b.Offset) })
	return &Archive{Entries: entries, Comment: d.comment, source: source, end: int64(d.offset)}, nil
}

func (d directory) check(size int64, options format.ReadOptions) error {
	switch {
	case d.offset > uint64(size) || d.length > uint64(size)-d.offset || d.count > d.length/centralBytes:
		return errDirectory
	case d.length > maxDirectoryBytes:
		return fmt.Errorf("%s of %d bytes is past the limit of 256 MiB", theDirectory, d.length)
	}
	return d.afford(d.count, options)
}

func (d directory) afford(members uint64, options format.ReadOptions) error {
	if err := format.CheckCount(int64(members)); err != nil {
		return err
	}
	// Each tensor also has a zip Entry and a stream, and the names are copied out of the directory.
	return options.Afford(int64(2*d.length+members*(format.TensorOverhead+384)), theDirectory)
}

func readEnd(source io.ReaderAt, size int64) (directory, error) {
	// Few archives have a long comment, so try a short tail first.
	for _, length := range []int64{1 << 10, locatorBytes + endBytes + math.MaxUint16} {
		tail := make([]byte, min(size, length))
		if err := format.ReadFull(source, tail, size-int64(len(tail)), theDirectory); err != nil {
			return directory{}, err
		}
		at := bytes.LastIndex(tail[:max(0, len(tail)-endBytes+len(endSignature))], []byte(endSignature))
		if at >= locatorBytes || at >= 0 && int64(len(tail)) == size {
			d, err := parseEnd(source, tail[:at], tail[at:])
			if err == nil && d.leavesGapBefore(size-int64(len(tail)-at)) {
				err = errors.New(theDirectory + " is not where its last record says, as if several files were laid end to end; " +
					"give each as its own input")
			}
			return d, err
		}
	}
	return directory{}, errors.New("not a zip archive, or one cut short: it does not end with a zip directory")
}

// leavesGapBefore reports whether more than the zip64 records lie between the directory and the record at end.
func (d directory) leavesGapBefore(end int64) bool {
	return d.offset < uint64(end) && d.length < uint64(end) && d.offset+d.length+end64Bytes+locatorBytes < uint64(end)
}

func parseEnd(source io.ReaderAt, before, end []byte) (directory, error) {
	commentEnd := endBytes + int(le.Uint16(end[20:]))
	if commentEnd > len(end) {
		return directory{}, errors.New("the file is cut short inside the zip comment")
	}
	d := directory{uint64(le.Uint16(end[10:])), uint64(le.Uint32(end[12:])), uint64(le.Uint32(end[16:])),
		string(end[endBytes:commentEnd])}
	locator := before[max(0, len(before)-locatorBytes):]
	if len(locator) < locatorBytes || !bytes.HasPrefix(locator, []byte(locatorSignature)) {
		return d, nil
	}
	offset := le.Uint64(locator[8:])
	if offset > math.MaxInt64-end64Bytes {
		return d, errDirectory
	}
	end64 := make([]byte, end64Bytes)
	if err := format.ReadFull(source, end64, int64(offset), theDirectory); err != nil {
		return d, err
	}
	if !bytes.HasPrefix(end64, []byte(end64Signature)) {
		return d, errDirectory
	}
	d.count, d.length, d.offset = le.Uint64(end64[32:]), le.Uint64(end64[40:]), le.Uint64(end64[48:])
	return d, nil
}

// parse reads one central record. It gives what follows it, or nil if the record is damaged.
func (e *Entry) parse(records []byte) []byte {
	if len(records) < centralBytes || !bytes.HasPrefix(records, []byte(centralSignature)) {
		return nil
	}
	nameEnd := centralBytes + int(le.Uint16(records[28:]))
	extraEnd := nameEnd + int(le.Uint16(records[30:]))
	end := extraEnd + int(le.Uint16(records[32:]))
	if end > len(records) {
		return nil
	}
	*e = Entry{
		Name: string(records[centralBytes:nameEnd]), Comment: string(records[extraEnd:end]),
		flags: le.Uint16(records[8:]), Method: le.Uint16(records[10:]), CRC: le.Uint32(records[16:]),
		PackedSize: int64(le.Uint32(records[20:])), Size: int64(le.Uint32(records[24:])), Offset: int64(le.Uint32(records[42:])),
	}
	wide := zip64Extra(records[nameEnd:extraEnd])
	for _, field := range []*int64{&e.Size, &e.PackedSize, &e.Offset} {
		if *field == inZip64 && len(wide) >= 8 {
			*field, wide = int64(le.Uint64(wide)), wide[8:]
		}
		if *field < 0 {
			return nil
		}
	}
	return records[end:]
}

func zip64Extra(extra []byte) []byte {
	for len(extra) >= 4 {
		end := min(len(extra), 4+int(le.Uint16(extra[2:])))
		if le.Uint16(extra) == zip64ExtraID {
			return extra[4:end]
		}
		extra = extra[end:]
	}
	return nil
}
