package limits

// PayloadCommits bounds the commit ids kept per ref of a webhook. The newest stay.
const PayloadCommits = 100
