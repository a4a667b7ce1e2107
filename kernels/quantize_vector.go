package kernels

import "github.com/tproc/tproc/tensor"

// formatKernels are the vector kernels of one quantizer, for each FloatFormat of the values.
type formatKernels [formatCount]groupKernels

// chooseKernels picks the vector kernels. A combination that no checkpoint scheme uses has none, and runs in plain Go.
func (q *Quantizer) chooseKernels(precision tensor.Type) {
	var byPrecision [3]formatKernels
	var counting groupKernels
	switch {
	case q.code.Type == tensor.Float8E4M3:
		counting = groupKernels{quantizeE4M3Counting, quantizeE4M3CountingEach}
		byPrecision = [3]formatKernels{
			{
				formatFloat32:  {quantizeE4M3, quantizeE4M3Each},
				formatFloat16:  {quantizeE4M3FromFloat16, quantizeE4M3FromFloat16Each},
				formatBFloat16: {quantizeE4M3FromBFloat16, quantizeE4M3FromBFloat16Each},
			},
			{
				formatFloat32: {quantizeE4M3Float16, quantizeE4M3Float16Each},
				formatFloat16: {quantizeE4M3Float16FromFloat16, quantizeE4M3Float16FromFloat16Each},
			},
			{
				formatFloat32:  {quantizeE4M3BFloat16, quantizeE4M3BFloat16Each},
				formatBFloat16: {quantizeE4M3BFloat16FromBFloat16, quantizeE4M3BFloat16FromBFloat16Each},
			},
		}
	case q.code.Type == tensor.Float8E5M2:
		counting = groupKernels{quantizeE5M2Counting, quantizeE5M2CountingEach}
		byPrecision[0][formatFloat32] = groupKernels{quantizeE5M2, quantizeE5M2Each}
	case q.code.Size() == 2 && q.away:
		counting = groupKernels{quantizeInt16AwayCounting, quantizeInt16AwayCountingEach}
		byPrecision[0][formatFloat32] = groupKernels{quantizeInt16Away, quantizeInt16AwayEach}
	case q.code.Size() == 2:
		counting = groupKernels{quantizeInt16Counting, quantizeInt16CountingEach}
		byPrecision[0][formatFloat32] = groupKernels{quantizeInt16, quantizeInt16Each}
	case q.away:
		counting = groupKernels{quantizeInt8AwayCounting, quantizeInt8AwayCountingEach}
		byPrecision[0][formatFloat32] = groupKernels{quantizeInt8Away, quantizeInt8AwayEach}
	default:
		counting = groupKernels{quantizeInt8Counting, quantizeInt8CountingEach}
		byPrecision = [3]formatKernels{
			{
				formatFloat32:  {quantizeInt8, quantizeInt8Each},
				formatFloat16:  {quantizeInt8FromFloat16, quantizeInt8FromFloat16Each},
				formatBFloat16: {quantizeInt8FromBFloat16, quantizeInt8FromBFloat16Each},
			},
			{
				formatFloat32: {quantizeInt8Float16, quantizeInt8Float16Each},
				formatFloat16: {quantizeInt8Float16FromFloat16, quantizeInt8Float16FromFloat16Each},
			},
			{
				formatFloat32:  {quantizeInt8BFloat16, quantizeInt8BFloat16Each},
				formatBFloat16: {quantizeInt8BFloat16FromBFloat16, quantizeInt8BFloat16FromBFloat16Each},
			},
		}
	}
	switch {
	case precision == tensor.Float16:
		q.apply = byPrecision[1]
		q.calibrate = calibrateFloat16
	case precision == tensor.BFloat16:
		q.apply = byPrecision[2]
		q.calibrate = calibrateBFloat16
	case q.symmetric:
		q.apply = byPrecision[0]
		q.counting = counting
		q.calibrate = calibrateSymmetric
	default:
		q.apply = byPrecision[0]
		q.counting = counting
		q.calibrate = calibrateAsymmetric
	}
}
