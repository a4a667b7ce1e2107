package main

import (
	"fmt"
	"slices"
)

// allocate assigns a register to each value. It never spills to memory: a kernel that needs more registers must keep
// some values in cells. A result may reuse the register of an argument whose last use is that instruction.
func (p *program) allocate() (map[value]int, error) {
	first, last, err := p.lifetimes()
	if err != nil {
		return nil, err
	}
	registers := map[value]int{}
	vectorsBusyUntil, masksBusyUntil := make([]int, p.target.vectors), make([]int, p.masks)
	for i, in := range p.code {
		if in.result == 0 || first[in.result] != i {
			continue
		}
		busyUntil := vectorsBusyUntil
		if in.op == opLess && p.masks > 0 {
			busyUntil = masksBusyUntil
		}
		free := slices.IndexFunc(busyUntil, func(end int) bool { return end <= i })
		if free < 0 {
			return nil, fmt.Errorf("%s runs out of registers at instruction %d", p.name, i)
		}
		registers[in.result] = free
		busyUntil[free] = last[in.result]
	}
	return registers, nil
}

// lifetimes finds, for each value, the instruction that defines it and the last one that needs it.
func (p *program) lifetimes() (first, last map[value]int, err error) {
	first, last = map[value]int{}, map[value]int{}
	for i, in := range p.code {
		for _, arg := range in.args {
			if _, defined := first[arg]; !defined {
				return nil, nil, fmt.Errorf("%s reads a value that set has used up, at instruction %d", p.name, i)
			}
			last[arg] = i
		}
		if _, defined := first[in.result]; !defined {
			first[in.result] = i
		}
		last[in.result] = i
		if in.op == opEndLoop {
			for v := range last {
				if first[v] < in.number && last[v] > in.number {
					last[v] = i // defined before the loop, so the next iteration needs it too
				}
			}
		}
	}
	return first, last, nil
}

// constants lists the distinct constants of the programs.
func constants(programs []*program) []int {
	var pool []int
	for _, p := range programs {
		for _, in := range p.code {
			if in.op == opConstant {
				pool = append(pool, in.number)
			}
		}
	}
	slices.Sort(pool)
	return slices.Compact(pool)
}
