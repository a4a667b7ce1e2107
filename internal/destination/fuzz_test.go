package destination

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/tproc/tproc/internal/errs"
)

func FuzzParseTemplate(f *testing.F) {
	for _, seed := range []string{"out/x.npy", "out/{stem}.npy", "{stem}/{name}-{index:05d}.npy", "}{index}{", "{size}"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, path string) {
		segments, err := parseTemplate(path)
		if err != nil && !errors.Is(err, errs.ErrInvalid) {
			t.Fatalf("%q: the error does not blame the pipeline: %v", path, err)
		}
		if segments == nil {
			return
		}
		var text strings.Builder
		for _, s := range segments {
			text.WriteString(s.text)
			switch {
			case s.width < 0 || s.width > 20:
				t.Fatalf("%q pads to %d digits", path, s.width)
			case s.width > 0:
				fmt.Fprintf(&text, "{%s:%d}", s.key, s.width)
			case s.key != "":
				fmt.Fprintf(&text, "{%s}", s.key)
			}
		}
		again, err := parseTemplate(text.String())
		if err != nil || !slices.Equal(again, segments) {
			t.Fatalf("%q gave %+v, which reads back as %+v, %v", path, segments, again, err)
		}
	})
}
