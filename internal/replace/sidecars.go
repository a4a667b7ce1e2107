package replace

import (
	"cmp"
	"context"

	"github.com/tproc/tproc/internal/inputs"
	"github.com/tproc/tproc/io/sidecar"
)

// SingleTensor says where an output in a single-tensor format keeps its quantization parameters.
type SingleTensor struct {
	// Target is the file that the output's path leads to. The sidecar lies beside it.
	Target string
	// HasSidecar is set if the tensor has parameters, and they are written to Sidecar.
	HasSidecar bool
	Sidecar    sidecar.Name
}

// oldSidecars looks at the sidecars that publishing an output removes.
func (g *Guard) oldSidecars(ctx context.Context, s *inputs.Source, file File) ([]File, error) {
	if file.Single == nil || g.destination.IsStream {
		return nil, nil
	}
	paths, err := g.SidecarsOfLinks(ctx, file.Path, file.Single)
	if err != nil {
		return nil, err
	}
	// In a remote store each look is a request. A sidecar without codes matters only if it is to be kept, or may be an input.
	input := s.Files[0]
	mayBeInput := g.readsSidecar || input.Format.SingleTensor && input.MissingSidecar == ""
	if !file.Single.HasSidecar && (file.Found || g.NoClobber || mayBeInput) {
		path, err := sidecar.Beside(ctx, g.Stores.Of(file.Path), file.Single.Target)
		if err != nil {
			return nil, err
		}
		if path != "" {
			paths = append(paths, path)
		}
	}
	return g.LookAt(ctx, paths)
}

// SidecarsOfLinks lists the sidecars beside the symbolic links that lead from an output's path to its file.
// They have to be removed, since a reader would find them before the one beside the file itself.
func (g *Guard) SidecarsOfLinks(ctx context.Context, output string, single *SingleTensor) (paths []string, err error) {
	links := g.Stores.WriteChain(output)
	for _, link := range links[:len(links)-1] {
		path, err := sidecar.Beside(ctx, g.Stores.Of(link), link)
		if err != nil {
			return nil, err
		}
		if path == "" {
			continue
		}
		own := g.Stores.Canonical(cmp.Or(single.Sidecar, sidecar.Usual(single.Target)).Path())
		leadsTo := g.Stores.LinkChain(path)
		if g.Stores.Canonical(path) != own && g.Stores.Canonical(leadsTo[len(leadsTo)-1]) != own {
			paths = append(paths, path)
		}
	}
	return paths, nil
}
