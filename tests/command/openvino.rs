//! OpenVINO.
