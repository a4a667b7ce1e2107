package pipeline

import (
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strings"

	"github.com/tproc/tproc/internal/store"
	"github.com/tproc/tproc/io/arrow"
	"github.com/tproc/tproc/io/format"
	"github.com/tproc/tproc/io/gguf"
	"github.com/tproc/tproc/io/npy"
	"github.com/tproc/tproc/io/npz"
	"github.com/tproc/tproc/io/raw"
	"github.com/tproc/tproc/io/safetensors"
	"github.com/tproc/tproc/io/vectors"
)

var formats = []*format.Format{
	&npy.Format, &npz.Format, &arrow.File, &arrow.Stream, &arrow.Tensor,
	&safetensors.Format, &raw.Format, &vectors.Fbin, &vectors.Fvecs, &gguf.Format,
}

// Choices lists the formats.
func (Format) Choices() []string {
	names := make([]string, len(formats))
	for i, f := range formats {
		names[i] = f.Name
	}
	return names
}

// ForExtension gives the format whose files may end in a word, such as fvecs for ivecs.
func (Format) ForExtension(word string) (Format, bool) {
	if f := formatByExtension("." + strings.TrimPrefix(word, ".")); f != nil {
		return Format(f.Name), true
	}
	return "", false
}

func formatList() string { return strings.Join(Format("").Choices(), ", ") }

// find gives nil for the empty name.
func (f Format) find() (*format.Format, error) {
	if f == "" {
		return nil, nil
	}
	if i := slices.Index(f.Choices(), string(f)); i >= 0 {
		return formats[i], nil
	}
	return nil, invalidf("unknown format %q; the formats are %s", f, formatList())
}

func extensionOf(path string) string { return strings.ToLower(filepath.Ext(path)) }

func formatByExtension(path string) *format.Format {
	for _, f := range formats {
		if slices.Contains(f.Extensions, extensionOf(path)) {
			return f
		}
	}
	return nil
}

// isLoneFile reports whether a path's extension is that of a format of one tensor.
func isLoneFile(path string) bool {
	f := formatByExtension(path)
	return f != nil && f.SingleTensor
}

func holdsTables(f *format.Format) bool { return f == &arrow.File || f == &arrow.Stream }

func readHead(in store.Input) ([]byte, error) {
	head := make([]byte, format.SniffBytes)
	n, err := in.ReadAt(head, 0)
	if errors.Is(err, io.EOF) {
		err = nil
	}
	return head[:n], err
}

// refuseSignature refuses to read a header as elements, only because the file's name and a dtype make it raw.
func refuseSignature(in store.Input) error {
	head, err := readHead(in)
	for _, f := range formats {
		if err == nil && f.Sniff != nil && f.Sniff(head) {
			return invalidf("it starts as %s does; leave dtype out to read it as that, or set the input's format: raw to take every byte for an element", f.Name)
		}
	}
	return err
}

// detectFormat goes by the first bytes, else by the extension. With a type and a shape, anything else is raw.
func detectFormat(in store.Input, described bool) (*format.Format, error) {
	head, err := readHead(in)
	if err != nil {
		return nil, err
	}
	n, named := len(head), formatByExtension(in.Name())
	if named != nil && named.Sniff == nil && (named != &raw.Format || described) {
		return named, nil // its first bytes are data, which can look like anything
	}
	for _, f := range formats {
		if f.Sniff != nil && f.Sniff(head) {
			if f == &npz.Format && slices.Contains([]string{".pt", ".pth", ".bin", ".ckpt"}, extensionOf(in.Name())) {
				return nil, errPickle
			}
			return f, nil
		}
	}
	if err := refuseForeign(head, extensionOf(in.Name()), described || named == &raw.Format); err != nil {
		return nil, err
	}
	switch {
	case described && named == nil:
		return &raw.Format, nil
	case n == 0:
		return nil, errors.New("it is empty")
	case n > 1 && head[0] == 0x80 && head[1] >= 2 && head[1] <= 5 && (named == nil || named == &raw.Format):
		return nil, errPickle
	case named != nil:
		return named, nil
	}
	return nil, fmt.Errorf("it is in no format that tproc knows (%s); for bare elements, give their dtype and shape", formatList())
}

var errPickle = errors.New("it is a pickle, as torch.save writes, which tproc never runs; save it as safetensors")
