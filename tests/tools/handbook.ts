/** A staff handbook, and questions that use other words than the section that answers them. */
const SECTIONS: [title: string, text: string, question: string][] = [
  [
    "Annual leave",
    "Full-time staff are entitled to 26 days of paid annual leave. Up to five unused days carry over to the next year. Book leave through the staff portal at least two weeks ahead, so that your team can plan around it.",
    "how much time off do I get",
  ],
  [
    "Sickness absence",
    "Phone your line manager before 9:30 on the first day. A doctor's note is needed from the eighth day.",
    "I feel ill, who should I tell?",
  ],
  [
    "Remuneration",
    "Salaries reach your bank account on the 25th of each month. Payslips are in the staff portal.",
    "when do I get paid",
  ],
  [
    "Remote work",
    "Staff may work away from the office on up to three days a week, once probation is over.",
    "can I do my job from home?",
  ],
  [
    "Expenses",
    "Submit receipts within 30 days. Meals on business trips are reimbursed up to 35 euros a day.",
    "will the company pay me back for dinner when travelling",
  ],
  [
    "Parental leave",
    "Mothers receive 20 weeks on full salary after a birth, and fathers receive 6.",
    "we're having a baby, what am I entitled to?",
  ],
  [
    "Resignation",
    "The notice period is two months, and notice must be given in writing.",
    "how do I quit",
  ],
  [
    "Dress code",
    "Smart casual attire is expected. Suits are required at client meetings.",
    "can I wear jeans?",
  ],
  [
    "Equipment",
    "Report a lost or stolen laptop to the IT desk on extension 4410 within one hour.",
    "someone took my computer",
  ],
  [
    "Parking",
    "The garage under the building has 40 spaces, given out by lottery each January.",
    "where can I leave my car?",
  ],
  [
    "Pension",
    "The firm contributes 6% of salary to the pension scheme.",
    "is there a retirement plan?",
  ],
  [
    "Training",
    "Each employee has 900 euros a year for courses, books and conferences.",
    "is there a budget for learning?",
  ],
];

export const HANDBOOK = SECTIONS.map(([title, text]) => `## ${title}\n\n${text}\n`).join("\n");
export const PARAPHRASES = SECTIONS.map(([title, , question]) => ({ title, question }));
export const OFF_TOPIC = [
  "xqzv blorft wibble",
  "asdf qwerty",
  "Who won the 1998 World Cup?",
  "boiling point of nitrogen",
  "How do I make a good risotto?",
  "What is the capital of Mongolia?",
];
