package sidecar

import (
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"io"

	"github.com/tproc/tproc/internal/store"
	"github.com/tproc/tproc/io/format"
)

// Attach looks for the sidecar of a file in a single-tensor format. If there is one, it sets the tensor's Quant, and
// sets its Data.Check to verify the fingerprint. The caller must close the returned inputs, after closing file.
//
// Attach reads the codes only after an interrupted commit, to find out which parameters belong to them.
func Attach(
	ctx context.Context, st store.Store, codesPath string, file *format.File, options format.ReadOptions,
) (opened []store.OpenInput, err error) {
	name, err := current(ctx, st, codesPath)
	if err != nil {
		return nil, err
	}
	f, err := findOwn(ctx, st, name, options)
	if f == nil {
		return nil, err
	}
	t := file.Tensors[0]
	if f.Marker != nil {
		f.close()
		if f, err = findSpare(ctx, st, name, *f.Marker, t, options); f == nil {
			return nil, err
		}
	}
	if err := f.apply(t); err != nil {
		f.close()
		if f.hasOtherExtension(name) {
			return nil, nil // the sidecar records another extension and does not fit, so it is not this file's
		}
		return nil, err
	}
	closeCodes, closeParameters := file.Close, f.file.Close
	if closeCodes == nil {
		file.Close = closeParameters
	} else if closeParameters != nil {
		file.Close = func() error { return errors.Join(closeCodes(), closeParameters()) }
	}
	return []store.OpenInput{f.in}, nil
}

// RawOptions fills in the type and shape of a raw file from its sidecar, where the user gave none.
func RawOptions(ctx context.Context, st store.Store, codesPath string, options format.ReadOptions) (format.ReadOptions, error) {
	if !options.Type.IsZero() && options.Shape != nil {
		return options, nil
	}
	name, err := current(ctx, st, codesPath)
	if err != nil {
		return options, err
	}
	f, err := findOwn(ctx, st, name, options)
	defer f.close()
	if f == nil || f.Marker != nil || f.hasOtherExtension(name) {
		return options, err
	}
	storedType, storedShape := f.Quant.Stored()
	if options.Type.IsZero() {
		options.Type = storedType
	}
	if options.Shape == nil {
		options.Shape = storedShape.Clone()
	}
	return options, nil
}

// Beside returns the path of the sidecar or marker that belongs to codesPath, or "" if there is none.
func Beside(ctx context.Context, st store.Store, codesPath string) (string, error) {
	name, err := current(ctx, st, codesPath)
	if err != nil {
		return "", err
	}
	s, err := survey(ctx, st, name, false)
	if !s.sidecar {
		return "", err
	}
	return name.Path(), err
}

// findOwn gives the readable sidecar or marker of the codes, or nil if there is none or it is another file's.
func findOwn(ctx context.Context, st store.Store, name Name, options format.ReadOptions) (*found, error) {
	f, err := find(ctx, st, name.Path(), options)
	if f == nil {
		return nil, err
	}
	owner, err := f.otherOwner(ctx, st, name)
	err = errors.Join(err, f.unreadable)
	if err != nil || owner != "" {
		f.close()
		return nil, err
	}
	return f, nil
}

// apply attaches the parameters to t, or fails if they do not fit its type, shape or layout.
func (f *found) apply(t *format.Tensor) error {
	mismatch := func(reason error) error {
		return fmt.Errorf("sidecar %q belongs to other codes: %w; "+
			"put back the right one, or move it away to read the codes as plain data",
			f.in.Name(), reason)
	}
	// The fingerprint covers only the bytes. With other strides or another byte order, the same bytes are different
	// codes.
	if t.Data.Strides != nil || t.Data.Swap != 0 {
		return mismatch(errors.New("these are not in little-endian C order"))
	}
	codes := *t
	if err := f.Quant.Apply(&codes, f.tensor(scaleName), f.tensor(zeroPointName)); err != nil {
		return mismatch(err)
	}
	crc, err := f.Fingerprint.crc()
	codes.Data.Check = &format.Check{
		Offset: t.Data.Offset, Length: t.Bytes(), CRC: crc, Mismatch: mismatch(errors.New("the fingerprint differs")),
	}
	*t = codes
	return err
}

// findSpare returns the newest spare whose fingerprint matches t, or nil if t is plain (unquantized) data. If two
// spares match, two runs produced the same codes, and either spare makes a complete output of one run.
func findSpare(
	ctx context.Context, st store.Store, name Name, m marker, t *format.Tensor, options format.ReadOptions,
) (*found, error) {
	var actual fingerprint
	var trouble error
	for number := m.Spares - 1; number >= 0; number-- {
		f, err := find(ctx, st, name.spare(number), options)
		switch {
		case err != nil:
			return nil, err
		case f == nil:
			trouble = fmt.Errorf("the run that wrote %q was interrupted, and %q is missing; write it again",
				name.codes(), name.spare(number))
		case f.unreadable != nil:
			trouble = f.unreadable
		case f.Marker == nil && f.apply(new(*t)) == nil:
			if actual == "" {
				if actual, err = measure(ctx, t); err != nil {
					f.close()
					return nil, err
				}
			}
			if actual == f.Fingerprint {
				return f, nil
			}
		}
		f.close()
	}
	if trouble == nil && !m.Plain {
		trouble = fmt.Errorf("sidecar %q belongs to other codes, whose run was interrupted; "+
			"move it away to read these as plain data", name.Path())
	}
	return nil, trouble
}

// measure reads the codes, and returns their fingerprint.
func measure(ctx context.Context, t *format.Tensor) (fingerprint, error) {
	const stepBytes = 16 << 20
	sum := crc32.NewIEEE()
	codes := io.NewSectionReader(t.Data.Source, t.Data.Offset, t.Bytes())
	for left := t.Bytes(); left > 0 && ctx.Err() == nil; left -= stepBytes {
		if _, err := io.CopyN(sum, codes, min(left, stepBytes)); err != nil {
			return "", err
		}
	}
	return fingerprintOf(sum.Sum32()), ctx.Err()
}
