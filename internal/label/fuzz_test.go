package label

import (
	"strings"
	"testing"
)

// A label comes from a file's attributes, so it may be any text.
func FuzzParse(f *testing.F) {
	for _, seed := range []string{"1:pipe", "1:00ff:weights", "1:00ff:weights:nested", "2:00ff", ""} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		parsed := Parse(text)
		if !strings.HasPrefix(text, version) && parsed != (Label{}) {
			t.Fatalf("%q is of another version, but gave %#v", text, parsed)
		}
		if parsed.Nested && parsed.Member == "" {
			return // only a member of a set is written as nested
		}
		if again := Parse(parsed.String()); again != parsed {
			t.Fatalf("%#v reads back as %#v", parsed, again)
		}
	})
}
