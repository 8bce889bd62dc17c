"""The view of a device: corrections, series and exports, and finding devices."""
