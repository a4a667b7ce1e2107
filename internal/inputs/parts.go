package inputs

// Some inputs have parts: sets of tensors that the stages treat as separate files, but whose outputs succeed or fail
// together. The components of a diffusers pipeline are such parts.

// AddPart gives the source a new part, which messages call by a path. The caller fills in its Files.
// A part and its source share their open files, and their way to join.
func (s *Source) AddPart(path string) *Source {
	part := &Source{Input: &Input{Index: s.Index, Matches: []Match{{Path: path}}, Join: s.Join}, openFiles: s.openFiles}
	s.parts = append(s.parts, part)
	return part
}

// LoadParts is Load for a source that may have parts. If it has, the tensors are in the dataset's Parts.
func (o *Opener) LoadParts(s *Source) (*Dataset, error) {
	if s.parts == nil {
		return o.Load(s)
	}
	// The source outlives the dataset, and must not keep its lazy arrays in memory.
	whole := new(*s)
	for _, part := range s.parts {
		d, err := o.Load(part)
		if err != nil {
			return nil, err
		}
		whole.loaded = append(whole.loaded, d)
	}
	return &Dataset{Source: whole}, nil
}

// HasParts reports whether the tensors are in the dataset's Parts.
func (d *Dataset) HasParts() bool { return d.loaded != nil }

// Parts lists the datasets that the stages run on. For most inputs that is the dataset itself.
func (d *Dataset) Parts() []*Dataset {
	if d.loaded == nil {
		return []*Dataset{d}
	}
	return d.loaded
}
