package analysis

import "errors"

// Gate says which differences Diff lets pass. The zero value asks for equal values.
type Gate struct {
	// Tolerance, if set, must hold for each pair of values.
	Tolerance *Tolerance
	// MinSNR, if set, is the least overall SNR, in decibels. Whatever that SNR leaves out must then be equal.
	MinSNR *float64
}

var errNoSNR = errors.New("there is no SNR for --min-snr to check, since no finite floats were compared; " +
	"leave it out to compare the values one by one")

// toleranceFor gives the tolerance for one pair of entries.
func (g Gate) toleranceFor(x, y entry) Tolerance {
	switch {
	case g.Tolerance == nil:
		return Tolerance{}
	case g.MinSNR != nil && (!x.isSignal() || !y.isSignal()):
		return Tolerance{}
	}
	return *g.Tolerance
}

// judge marks what fails the gate. It refuses to pass an SNR that was never measured.
func (g Gate) judge(d *Differences) error {
	bySNRAlone := g.MinSNR != nil && g.Tolerance == nil
	for _, c := range d.Tensors {
		excused := bySNRAlone && c.InSNR && isFinite(float64(c.Max)) && !c.IsLost()
		c.Fails = !c.Equal && !excused
	}
	switch {
	case g.MinSNR == nil:
	case d.SNR != nil:
		reached := float64(*d.SNR) >= *g.MinSNR // false for NaN
		d.LowSNR = !reached
	case d.Failing() == 0:
		return errNoSNR
	}
	return nil
}
