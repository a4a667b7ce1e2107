.PHONY: cluster-test

# Needs Linux, root, Slurm with munge, GNU parallel, and SeaweedFS's weed on PATH. It starts its own servers.
cluster-test: build
	PATH="$(CURDIR)/bin:$$PATH" examples/cluster/with_s3.sh examples/cluster/test.sh
