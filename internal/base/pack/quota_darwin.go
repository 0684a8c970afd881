package pack

// userQuota finds none, since APFS has no quotas for users.
func userQuota(int) (limit, used int64) { return 0, 0 }
