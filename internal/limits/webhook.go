package limits

import "time"

const (
	// PayloadCommits bounds the commit ids kept per ref of a webhook. The newest stay.
	PayloadCommits = 100
	// RefusalGap is the least time between two refused webhooks of one provider
	// and outcome in the journal. The log and the metrics have every one.
	RefusalGap = 10 * time.Second
)
