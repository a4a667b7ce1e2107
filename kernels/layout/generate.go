package layout

//go:generate go run -C ../_generate ./layout -out ../layout/kernels_amd64.s -stubs ../layout/kernels_amd64.go -pkg layout -neon ../layout/kernels_arm64
