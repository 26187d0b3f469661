"""`chainer.functions`. Each follows Chainer in its dtypes, in what it rejects, and in where its gradient goes."""
