//! A capture as rows: replies paired with requests, findings in place. Serves `show` and `view`.
