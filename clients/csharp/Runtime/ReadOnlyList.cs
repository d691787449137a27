#nullable enable
using System.Collections;
using System.Collections.Generic;

namespace Relayd
{
    /// <summary>A view of a list that <c>foreach</c> walks without allocating.</summary>
    public readonly struct ReadOnlyList<T> : IReadOnlyList<T>
    {
        readonly List<T> items;

        internal ReadOnlyList(List<T> items) => this.items = items;

        public int Count => items.Count;
        public T this[int index] => items[index];

        public Enumerator GetEnumerator() => new Enumerator(items);
        IEnumerator<T> IEnumerable<T>.GetEnumerator() => GetEnumerator();
        IEnumerator IEnumerable.GetEnumerator() => GetEnumerator();

        // Goes by index, so that a nested call which refills the list does not break the outer loop.
        public struct Enumerator : IEnumerator<T>
        {
            readonly List<T> items;
            int index;

            internal Enumerator(List<T> items) => (this.items, index) = (items, -1);

            public T Current => items[index];
            object? IEnumerator.Current => Current;

            public bool MoveNext() => ++index < items.Count;
            public void Reset() => index = -1;
            public void Dispose() { }
        }
    }
}
