package runner

// Survey is the state of a stage that must measure all the inputs of a run before it changes any. In a run of several
// inputs, the stage first gets each of them with Step.Measure set. That happens twice: in the plan, where Measure reads
// no data, and before the first output is written. A run of one input needs no survey.
type Survey interface {
	// Conclude is called each time that the stage has seen all the inputs.
	Conclude()
	// Bytes is the memory that the stage holds for the whole run, and while it measures one input.
	Bytes() (lasting, forInput int64)
}

// Survey is the stage's Definition.Survey.
func (p *Prepared) Survey() Survey { return p.declared.Survey }
