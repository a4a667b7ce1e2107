package outputs

import (
	"encoding/json"
	"testing"

	"github.com/tproc/tproc/internal/job"
	"github.com/tproc/tproc/internal/label"
)

func TestConfigCountsInTheDigest(t *testing.T) {
	seen := map[label.Digest]bool{}
	for _, config := range []json.RawMessage{nil, []byte(`{}`), []byte(`{"a":1}`), []byte(`{"a":1.0}`)} {
		env := job.Env{Job: &job.Job{Output: job.Output{Config: config}}}
		digest := SettingsOf(env).Digest
		if seen[digest] {
			t.Errorf("%s has the digest of another config", config)
		}
		seen[digest] = true
	}
}
