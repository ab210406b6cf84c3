package metrics

import "github.com/prometheus/client_golang/prometheus"

// Reuse holds the collectors about the copies in Argo CD's manifest cache.
type Reuse struct {
	ManifestsReused    prometheus.Counter
	ManifestMismatches prometheus.Counter
}

func newReuse(f factory) Reuse {
	return Reuse{
		ManifestsReused:    f.counters("winnow_manifests_reused_total", "Cached manifests that were copied to a new commit, each of which saves a render.").WithLabelValues(),
		ManifestMismatches: f.counters("winnow_manifest_mismatches_total", "Apps that rendered differently at two commits that winnow judged equal.").WithLabelValues(),
	}
}
