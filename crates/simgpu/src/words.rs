//! Turns a card's state into the words that its file holds, and back.

pub(crate) trait Words: Sized {
    fn write(&self, words: &mut Vec<u64>);
    fn read(words: &mut std::slice::Iter<u64>) -> Option<Self>;
}

impl Words for u64 {
    fn write(&self, words: &mut Vec<u64>) {
        words.push(*self);
    }

    fn read(words: &mut std::slice::Iter<u64>) -> Option<Self> {
        words.next().copied()
    }
}

impl<T: Words> Words for Vec<T> {
    fn write(&self, words: &mut Vec<u64>) {
        words.push(self.len() as u64);
        self.iter().for_each(|item| item.write(words));
    }

    fn read(words: &mut std::slice::Iter<u64>) -> Option<Self> {
        (0..u64::read(words)?).map(|_| T::read(words)).collect()
    }
}

/// Stores a structure as its fields, in the order given.
macro_rules! words {
    ($type:ident: $($field:ident),*) => {
        impl $crate::words::Words for $type {
            fn write(&self, words: &mut Vec<u64>) {
                $(self.$field.write(words);)*
            }

            fn read(words: &mut std::slice::Iter<u64>) -> Option<Self> {
                Some(Self { $($field: $crate::words::Words::read(words)?),* })
            }
        }
    };
}
