package catalog

// family holds the facts that all sizes of some instance families share.
type family struct {
	// names is a space-separated list.
	names string
	maker string
	ghz   float64
	// gibPerCPU and diskPerCPU (GB of local NVMe) scale with the vCPU count.
	// A gibPerCPU of zero takes the category's: 2 for c, 4 for m, 8 for r.
	gibPerCPU, diskPerCPU float64
	// dedicatedEBS families do not share volume attachments with network interfaces.
	dedicatedEBS bool
	// plaintext families do not encrypt traffic between instances.
	plaintext bool
	device    *device
	// efa families have one EFA on each network card, from 32 vCPUs up.
	efa bool
	// sizes replaces the scaling rule for the sizes that it names. A family with
	// a device has no other sizes.
	sizes map[string]size
}

type size struct {
	cpus          int32
	gib           float64
	disk, devices int32
}

// device is a GPU or, if it has cores, a Neuron accelerator.
type device struct {
	maker, name string
	mib, cores  int32
}

const (
	intel    = "Intel"
	amd      = "AMD"
	graviton = "AWS"
	nvidia   = "NVIDIA"
	// nitroDisk is 3,800 GB for each 64 vCPUs, the usual ratio since the sixth generation.
	nitroDisk = 59.375
)

var categoryGiBPerCPU = map[byte]float64{'c': 2, 'm': 4, 'r': 8}

var burstable = map[string]size{"nano": {cpus: 2, gib: 0.5}, "micro": {cpus: 2, gib: 1}, "small": {cpus: 2, gib: 2}, "medium": {cpus: 2, gib: 4}}

var families = []family{
	{names: "t3", maker: intel, ghz: 2.5, gibPerCPU: 4, plaintext: true, sizes: burstable},
	{names: "t3a", maker: amd, ghz: 2.2, gibPerCPU: 4, plaintext: true, sizes: burstable},
	{names: "t4g", maker: graviton, ghz: 2.5, gibPerCPU: 4, plaintext: true, sizes: burstable},

	{names: "c5", maker: intel, ghz: 3.4, plaintext: true},
	{names: "c5d", maker: intel, ghz: 3.4, diskPerCPU: 25, plaintext: true,
		sizes: map[string]size{"12xlarge": {48, 96, 1800, 0}, "24xlarge": {96, 192, 3600, 0}}},
	{names: "c5n", maker: intel, ghz: 3.4, gibPerCPU: 2.625,
		sizes: map[string]size{"9xlarge": {36, 96, 0, 0}, "18xlarge": {72, 192, 0, 0}}},
	{names: "c5a", maker: amd, ghz: 3.3},
	{names: "c5ad", maker: amd, ghz: 3.3, diskPerCPU: 37.5},
	{names: "m5 r5 r5b", maker: intel, ghz: 3.1, plaintext: true},
	{names: "m5d r5d", maker: intel, ghz: 3.1, diskPerCPU: 37.5, plaintext: true},
	{names: "m5n r5n", maker: intel, ghz: 3.1},
	{names: "m5dn r5dn", maker: intel, ghz: 3.1, diskPerCPU: 37.5},
	{names: "m5zn", maker: intel, ghz: 4.5},
	{names: "m5a r5a", maker: amd, ghz: 2.5, plaintext: true},
	{names: "m5ad r5ad", maker: amd, ghz: 2.2, diskPerCPU: 37.5, plaintext: true},

	{names: "c6i m6i r6i c6in m6in r6in", maker: intel, ghz: 3.5},
	{names: "c6id m6id r6id m6idn r6idn", maker: intel, ghz: 3.5, diskPerCPU: nitroDisk},
	{names: "c6a m6a r6a", maker: amd, ghz: 3.6},
	{names: "c6g m6g r6g", maker: graviton, ghz: 2.5, plaintext: true},
	{names: "c6gd m6gd r6gd", maker: graviton, ghz: 2.5, diskPerCPU: nitroDisk, plaintext: true},
	{names: "c6gn", maker: graviton, ghz: 2.5},

	{names: "c7i m7i r7i c7i-flex m7i-flex", maker: intel, ghz: 3.2, dedicatedEBS: true},
	{names: "r7iz", maker: intel, ghz: 3.9, dedicatedEBS: true},
	{names: "c7a m7a r7a", maker: amd, ghz: 3.7, dedicatedEBS: true},
	{names: "c7g m7g r7g c7gn", maker: graviton, ghz: 2.6},
	{names: "c7gd m7gd r7gd", maker: graviton, ghz: 2.6, diskPerCPU: nitroDisk},

	{names: "c8i m8i r8i c8i-flex m8i-flex r8i-flex c8in m8in r8in c8ib m8ib r8ib", maker: intel, ghz: 3.9, dedicatedEBS: true},
	{names: "c8id m8id r8id m8idn r8idn m8idb r8idb", maker: intel, ghz: 3.9, diskPerCPU: nitroDisk, dedicatedEBS: true},
	{names: "c8a m8a r8a", maker: amd, ghz: 4.5, dedicatedEBS: true},
	{names: "m8azn", maker: amd, ghz: 5, dedicatedEBS: true},
	{names: "c8g m8g r8g c8gn m8gn r8gn c8gb m8gb r8gb", maker: graviton, ghz: 2.8, dedicatedEBS: true},
	{names: "c8gd m8gd r8gd", maker: graviton, ghz: 2.8, diskPerCPU: nitroDisk, dedicatedEBS: true},

	{names: "i3en", maker: intel, ghz: 3.1, gibPerCPU: 8, diskPerCPU: 625},
	{names: "i4i", maker: intel, ghz: 3.5, gibPerCPU: 8, diskPerCPU: 234.375},
	{names: "i4g", maker: graviton, ghz: 2.5, gibPerCPU: 8, diskPerCPU: 234.375},
	{names: "i7ie", maker: intel, ghz: 3.6, gibPerCPU: 8, diskPerCPU: 625, dedicatedEBS: true},
	{names: "i8g", maker: graviton, ghz: 2.8, gibPerCPU: 8, diskPerCPU: 234.375, dedicatedEBS: true},
	{names: "im4gn", maker: graviton, ghz: 2.5, gibPerCPU: 4, diskPerCPU: 468.75},
	{names: "x2gd", maker: graviton, ghz: 2.5, gibPerCPU: 16, diskPerCPU: nitroDisk, plaintext: true},
	{names: "x2idn", maker: intel, ghz: 3.5, gibPerCPU: 16, diskPerCPU: nitroDisk / 2},
	{names: "x2iedn", maker: intel, ghz: 3.5, gibPerCPU: 32, diskPerCPU: nitroDisk / 2},
	{names: "x8g", maker: graviton, ghz: 2.8, gibPerCPU: 16, dedicatedEBS: true},
	{names: "z1d", maker: intel, ghz: 4, gibPerCPU: 8, diskPerCPU: 37.5, plaintext: true},

	{names: "g4dn", maker: intel, ghz: 2.5, efa: true, device: &device{nvidia, "T4", 16384, 0}, sizes: map[string]size{
		"xlarge": {4, 16, 125, 1}, "2xlarge": {8, 32, 225, 1}, "4xlarge": {16, 64, 225, 1}, "8xlarge": {32, 128, 900, 1},
		"12xlarge": {48, 192, 900, 4}, "16xlarge": {64, 256, 900, 1}, "metal": {96, 384, 1800, 8}}},
	{names: "g4ad", maker: amd, ghz: 3, device: &device{amd, "Radeon Pro V520", 8192, 0}, sizes: map[string]size{
		"xlarge": {4, 16, 150, 1}, "2xlarge": {8, 32, 300, 1}, "4xlarge": {16, 64, 600, 1}, "8xlarge": {32, 128, 1200, 2}, "16xlarge": {64, 256, 2400, 4}}},
	{names: "g5", maker: amd, ghz: 3.3, efa: true, device: &device{nvidia, "A10G", 22888, 0}, sizes: gSizes(4, 1900)},
	{names: "g5g", maker: graviton, ghz: 2.5, plaintext: true, device: &device{nvidia, "T4g", 16384, 0}, sizes: map[string]size{
		"xlarge": {4, 8, 0, 1}, "2xlarge": {8, 16, 0, 1}, "4xlarge": {16, 32, 0, 1}, "8xlarge": {32, 64, 0, 1}, "16xlarge": {64, 128, 0, 2}}},
	{names: "g6", maker: amd, ghz: 3.4, dedicatedEBS: true, efa: true, device: &device{nvidia, "L4", 22888, 0}, sizes: gSizes(4, 1880)},
	{names: "g6e", maker: amd, ghz: 3.4, dedicatedEBS: true, efa: true, device: &device{nvidia, "L40S", 45776, 0}, sizes: gSizes(8, 1900)},
	{names: "p4d", maker: intel, ghz: 3, efa: true, device: &device{nvidia, "A100", 40960, 0}, sizes: map[string]size{"24xlarge": {96, 1152, 8000, 8}}},
	{names: "p4de", maker: intel, ghz: 3, efa: true, device: &device{nvidia, "A100", 81920, 0}, sizes: map[string]size{"24xlarge": {96, 1152, 8000, 8}}},
	{names: "p5", maker: amd, ghz: 3.6, dedicatedEBS: true, efa: true, device: &device{nvidia, "H100", 81920, 0}, sizes: map[string]size{
		"4xlarge": {16, 256, 3800, 1}, "48xlarge": {192, 2048, 30400, 8}}},
	{names: "inf1", maker: intel, ghz: 2.5, efa: true, device: &device{graviton, "Inferentia", 8192, 4}, sizes: map[string]size{
		"xlarge": {4, 8, 0, 1}, "2xlarge": {8, 16, 0, 1}, "6xlarge": {24, 48, 0, 4}, "24xlarge": {96, 192, 0, 16}}},
	{names: "inf2", maker: amd, ghz: 3.6, device: &device{graviton, "Inferentia2", 32768, 2}, sizes: map[string]size{
		"xlarge": {4, 16, 0, 1}, "8xlarge": {32, 128, 0, 1}, "24xlarge": {96, 384, 0, 6}, "48xlarge": {192, 768, 0, 12}}},
	{names: "trn1 trn1n", maker: intel, ghz: 3.5, efa: true, device: &device{graviton, "Trainium", 32768, 2}, sizes: map[string]size{
		"2xlarge": {8, 32, 474, 1}, "32xlarge": {128, 512, 7600, 16}}},
}

// gSizes is the range of sizes that g5, g6 and g6e have in common.
func gSizes(gibPerCPU float64, disk int32) map[string]size {
	of := func(cpus, disk, devices int32) size { return size{cpus, float64(cpus) * gibPerCPU, disk, devices} }
	return map[string]size{
		"xlarge": of(4, 250, 1), "2xlarge": of(8, 450, 1), "4xlarge": of(16, 600, 1), "8xlarge": of(32, 900, 1),
		"12xlarge": of(48, 2*disk, 4), "16xlarge": of(64, disk, 1), "24xlarge": of(96, 2*disk, 4), "48xlarge": of(192, 4*disk, 8),
	}
}
