package formats

import (
	"errors"
	"fmt"
	"io"

	"github.com/tproc/tproc/internal/store"
	"github.com/tproc/tproc/io/format"
	"github.com/tproc/tproc/io/npz"
	"github.com/tproc/tproc/io/raw"
	"github.com/tproc/tproc/io/torch"
)

var errPickle = errors.New("it is a pickle that torch.save did not write, which tproc never runs; save it with torch.save, or as safetensors")

// Sniff returns the format whose signature a file starts with, or nil.
func Sniff(in store.Input) (*format.Format, error) {
	head, err := readHead(in)
	if err != nil {
		return nil, err
	}
	return sniff(in, head), nil
}

func sniff(in store.Input, head []byte) *format.Format {
	signed := find(func(f *format.Format) bool { return f.Sniff != nil && f.Sniff(head) })
	// Only its members tell whose a zip archive is, and the first usually does.
	if signed == &npz.Format && !npz.StartsWithArray(head) && (torch.Format.Sniff(head) || torch.IsArchive(in)) {
		return &torch.Format
	}
	return signed
}

func readHead(in store.Input) ([]byte, error) {
	head := make([]byte, format.SniffBytes)
	n, err := in.ReadAt(head, 0)
	if errors.Is(err, io.EOF) {
		err = nil
	}
	return head[:n], err
}

// Detect tells a file's format by its first bytes, or else by its extension.
// If described is set, the type and shape of the elements are known, and a file of no other format is raw.
func Detect(in store.Input, described bool) (*format.Format, error) {
	head, err := readHead(in)
	if err != nil {
		return nil, err
	}
	named, extension := ByExtension(in.Name()), extensionOf(in.Name())
	if named != nil && named.Sniff == nil && (!named.Headerless || described) {
		return named, nil // its first bytes are data, which can look like anything
	}
	if signed := sniff(in, head); signed != nil {
		return signed, nil
	}
	namedTorch := named == &torch.Format // other programs use its extensions too
	namedRaw := named != nil && named.Headerless
	if err := refuseForeign(head, extension, described || namedRaw); err != nil {
		return nil, err
	}
	switch {
	case described && (named == nil || namedTorch):
		return &raw.Format, nil
	case len(head) == 0:
		return nil, errors.New("it is empty")
	case startsAsPickle(head) && (named == nil || namedRaw || namedTorch):
		return nil, errPickle
	case named != nil:
		return named, nil
	}
	return nil, fmt.Errorf("it is in no format that tproc knows (%s); for bare elements, give their dtype and shape", readableList())
}

// startsAsPickle looks for the opcode PROTO, with a protocol from 2 to 5.
func startsAsPickle(head []byte) bool {
	return len(head) > 1 && head[0] == 0x80 && head[1] >= 2 && head[1] <= 5
}
