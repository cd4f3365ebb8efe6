"""Apache TVM, through its Relax front end for TFLite. Only `worker` and `firmware` import TVM."""
