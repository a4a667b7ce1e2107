package outputs

import (
	"fmt"
	"reflect"
	"slices"

	"github.com/tproc/tproc/internal/inputs"
	"github.com/tproc/tproc/internal/job"
	"github.com/tproc/tproc/internal/label"
	"github.com/tproc/tproc/internal/storage"
	"github.com/tproc/tproc/stages"
	"github.com/tproc/tproc/tensor"
)

// resultVersion goes up whenever the same job would make other bytes of the same inputs.
const resultVersion = 2

// Settings stands for what a job does to any input.
type Settings struct {
	Digest label.Digest
	// Opaque is set if a stage is the caller's own code, which may have changed without changing the digest.
	Opaque bool
}

// SettingsOf hashes the options of a job that decide the bytes of its outputs.
func SettingsOf(env job.Env) (settings Settings) {
	in, out := &env.Input, &env.Output
	text := fmt.Appendf(nil, "%d %q %q %q %d %d %q, %q %q %d %d", resultVersion, in.Format, in.Tensors, in.Type, []int64(in.Shape),
		in.Offset, in.Join, out.Format, out.Compression, out.Split.Bytes, out.Split.Rows)
	if in.Exclude != nil || in.Weights != nil {
		text = fmt.Appendf(text, " exclude=%q weights=%v", in.Exclude, in.Weights)
	}
	if out.Split.Shares != "" {
		text = fmt.Appendf(text, " shares=%q", out.Split.Shares)
	}
	if out.Chunks != nil || out.Shards != nil {
		text = fmt.Appendf(text, " chunks=%d shards=%t%d", []int64(out.Chunks), out.Shards != nil, []int64(out.Shards))
	}
	if out.Config != nil {
		text = fmt.Appendf(text, " config=%q", []byte(out.Config))
	}
	for _, stage := range env.Stages {
		text = fmt.Appendf(text, ", %q", stage.Name())
		isBuiltIn := slices.ContainsFunc(stages.Kinds(), func(k stages.Kind) bool { return reflect.TypeOf(k.New()) == reflect.TypeOf(stage) })
		if isBuiltIn {
			text = appendOption(text, reflect.ValueOf(stage), env.Stores)
		} else {
			text = appendOption(append(text, '?'), reflect.ValueOf(stage.Selection()), env.Stores)
			settings.Opaque = true
		}
	}
	settings.Digest = label.Hash(text)
	return settings
}

// appendOption spells out a stage's options. It leaves out those that are not set, so that a new option changes no digest.
func appendOption(text []byte, v reflect.Value, stores *storage.Stores) []byte {
	switch option := v.Interface().(type) {
	case tensor.Type:
		return fmt.Appendf(text, "%q", option)
	case stages.Path:
		return fmt.Appendf(text, "%q", stores.Canonical(string(option)))
	case stages.Indices:
		if option.Path != "" {
			return fmt.Appendf(text, "%q", stores.Canonical(option.Path))
		}
		return fmt.Appendf(text, "%d%t", option.List, option.Mask)
	case stages.Parameter:
		if option.Path != "" {
			return fmt.Appendf(text, "%q", stores.Canonical(option.Path))
		}
		return fmt.Appendf(text, "%v%d", option.Values, []int64(option.Shape))
	}

	switch v.Kind() {
	case reflect.Pointer:
		return appendOption(text, v.Elem(), stores)
	case reflect.Struct:
		for i := range v.NumField() {
			if key := v.Type().Field(i).Tag.Get("yaml"); key == ",inline" {
				text = appendOption(text, v.Field(i), stores)
			} else if key != "" && key != "-" && !v.Field(i).IsZero() {
				text = appendOption(fmt.Appendf(text, " %s=", key), v.Field(i), stores)
			}
		}
		return text
	}
	return fmt.Appendf(text, "%#v", v.Interface())
}

// DigestOf stands for the outputs at paths, made from a source whose stages have run. It is zero if that cannot be known,
// as for a pipe.
func (a *Arranger) DigestOf(s *inputs.Source, paths []string) label.Digest {
	if a.Destination.IsStream || s.IsUnversioned() {
		return label.Digest{}
	}
	text := slices.Clone(a.Settings.Digest[:])
	for _, m := range s.Matches { // in the order of a join
		text = fmt.Appendf(text, "%q", a.Stores.Canonical(m.Path))
	}
	versions := make([]string, len(s.Opened()))
	for i, in := range s.Opened() {
		versions[i] = a.Stores.Canonical(in.Name()) + "\x00" + in.Entry().Version
	}
	slices.Sort(versions)
	text = fmt.Appendf(text, "%q", versions)
	for _, path := range paths {
		text = fmt.Appendf(text, "%q", storage.Name(path))
	}
	return label.Hash(text)
}
