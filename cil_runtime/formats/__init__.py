"""The types of stored documents. They are apart from the CRDs', whose bounds may change."""
