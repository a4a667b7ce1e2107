package format_test

import (
	"errors"
	"testing"

	"github.com/tproc/tproc/internal/store"
	"github.com/tproc/tproc/io/format"
	"github.com/tproc/tproc/io/format/formattest"
)

func TestCheckTrailingJudgesFilesAndPipes(t *testing.T) {
	data := []byte("datamore")
	refuse := func(following []byte) error { return errors.New(string(following)) }
	for _, in := range []store.Input{formattest.Bytes("file", data), formattest.Pipe(t, "pipe", data)} {
		read := func(end int64) error {
			source, err := format.CheckTrailing(in, end, refuse)
			if err == nil {
				_, err = source.ReadAt(make([]byte, end), 0)
			}
			return err
		}
		formattest.WantError(t, read(4), "more")
		if err := read(8); err != nil {
			t.Errorf("%s: %v", in.Name(), err)
		}
	}
}
